// A safetensors file is the size of a JSON header, that header, and the arrays' bytes with no gaps.

#include <algorithm>
#include <array>
#include <cstring>
#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

/// In the order of `DType`.
constexpr std::array<std::string_view, 14> safetensors_types{
    "BOOL", "U8", "U16", "U32", "U64", "I8", "I16", "I32", "I64", "F16", "F32", "F64", "BF16", "C64"};

[[noreturn]] void refuse_safetensors(const std::string& cause) {
  throw DataError(cat("not a whole safetensors file: ", cause, "; write it again"));
}

std::int64_t extent_in(const nlohmann::json& number) {
  if (!number.is_number_unsigned() || number > INT64_MAX)
    refuse_safetensors("a size in its header is no whole number");
  return number;
}

}  // namespace

Value decode_safetensors(const Bytes& bytes, const Limits& limits) try {
  std::uint64_t header_size = 0;
  if (bytes.size() >= sizeof header_size) std::memcpy(&header_size, bytes.data(), sizeof header_size);
  if (header_size < 2 || header_size > bytes.size() - sizeof header_size)
    refuse_safetensors("its header is truncated");
  const Value header = decode_json(bytes.slice(sizeof header_size, header_size), limits);
  const std::string_view data = bytes.view().substr(sizeof header_size + header_size);
  if (!header.json().is_object()) refuse_safetensors("its header is no JSON object");
  if (header.json().size() > limits.sample_fields)
    throw DataError(cat("it has over ", limits.sample_fields, " arrays; raise limits.sample_fields"));

  Fields arrays;
  std::uint64_t used = 0;
  for (const auto& [name, entry] : header.json().get_ref<const nlohmann::json::object_t&>()) {
    if (name == "__metadata__") continue;
    const auto type = entry.at("dtype").get<std::string>();
    const auto* known = std::ranges::find(safetensors_types, type);
    if (known == safetensors_types.end())
      throw DataError(cat("the element type ", quote(type), " of ", quote(name),
                          " is not supported; use 16 bits or more"));
    const auto dtype = static_cast<DType>(known - safetensors_types.begin());
    Shape shape;
    for (const nlohmann::json& extent : entry.at("shape")) shape.push_back(extent_in(extent));
    const std::uint64_t begin = extent_in(entry.at("data_offsets").at(0));
    const std::uint64_t end = extent_in(entry.at("data_offsets").at(1));
    const std::size_t size = checked_size(dtype, shape, limits);
    if (end != begin + size) refuse_safetensors(cat("the place of ", quote(name), " does not fit its shape"));
    if (end > data.size() || (used += size) > data.size()) refuse_safetensors("it is truncated");
    const Array array(dtype, shape);  // The copy is aligned, which the file's bytes need not be.
    std::ranges::copy(data.substr(begin, size), reinterpret_cast<char*>(array.bytes().data()));
    arrays.set(name, array);
  }
  if (used != data.size()) refuse_safetensors("its arrays do not cover it");
  return arrays;
} catch (const nlohmann::json::exception&) {
  refuse_safetensors("an array's entry lacks its dtype, shape or data_offsets");
}

std::string encode_safetensors(const Value& value) {
  // With the widest elements first, every array is aligned for readers that map the file.
  std::vector<Field> arrays(value.named().begin(), value.named().end());
  std::ranges::stable_sort(arrays, std::greater(),
                           [](const Field& field) { return size_of(field.value.array().dtype()); });
  nlohmann::json header = nlohmann::json::object();
  std::string data;
  for (const auto& [name, own] : arrays) {
    const Array& array = own.array();
    if (name == "__metadata__")
      throw UsageError("safetensors keeps the name __metadata__ for itself; use another");
    if (array.dtype() == DType::complex128)
      throw UsageError("safetensors has no complex128; use complex64, or npz");
    header[name] = {{"dtype", safetensors_types.at(static_cast<std::size_t>(array.dtype()))},
                    {"shape", array.shape()},
                    {"data_offsets", {data.size(), data.size() + array.bytes().size()}}};
    data += array.bytes().view();
  }
  std::string text = encode_json(header);
  text.resize((text.size() + 7) / 8 * 8, ' ');
  const std::uint64_t size = text.size();
  return cat(std::string_view(reinterpret_cast<const char*>(&size), sizeof size), text, data);
}

}  // namespace wds
