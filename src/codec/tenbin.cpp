#include <cstring>

#include "codec/formats.hpp"
#include "core/elements.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::string_view tenbin_magic = "~TenBin~";
constexpr std::size_t word_size = 8;
constexpr std::size_t tenbin_dimensions = 9;

std::size_t chunk_padding(std::size_t size) { return (64 - size % 64) % 64; }

[[noreturn]] void refuse_tenbin(const char* cause) {
  throw DataError(cat("not valid tenbin data: ", cause, "; write it again"));
}

std::string_view take_bytes(std::string_view& rest, std::size_t size) {
  if (size > rest.size()) refuse_tenbin("it is truncated");
  return std::exchange(rest, rest.substr(size)).substr(0, size);
}

std::int64_t take_number(std::string_view& rest) {
  std::int64_t number = 0;
  std::memcpy(&number, take_bytes(rest, word_size).data(), word_size);
  return number;
}

std::string_view take_chunk(std::string_view& rest) {
  if (take_bytes(rest, word_size) != tenbin_magic) refuse_tenbin("a chunk does not start with ~TenBin~");
  const std::string_view payload = take_bytes(rest, static_cast<std::size_t>(take_number(rest)));
  take_bytes(rest, chunk_padding(payload.size()));
  return payload;
}

std::string number_bytes(std::size_t number) { return {reinterpret_cast<const char*>(&number), word_size}; }

std::string chunk_of(std::string_view payload) {
  return cat(tenbin_magic, number_bytes(payload.size()), payload,
             std::string(chunk_padding(payload.size()), '\0'));
}

}  // namespace

Value decode_tenbin(const Bytes& bytes, const Limits& limits) {
  Value::List arrays;
  for (std::string_view rest = bytes.view(); !rest.empty();) {
    std::string_view header = take_chunk(rest);
    const std::string_view code = take_bytes(header, word_size);
    const DType dtype = dtype_from_numpy(code.substr(0, code.find('\0')));
    take_bytes(header, word_size);  // a label, which nothing uses
    const auto rank = static_cast<std::size_t>(take_number(header));
    if (rank > tenbin_dimensions || dtype == DType::boolean)
      refuse_tenbin("an array has booleans or over 9 dimensions");
    Shape shape(rank);
    for (std::int64_t& extent : shape) extent = take_number(header);
    const std::string_view data = take_chunk(rest);
    if (checked_size(dtype, shape, limits) != data.size())
      refuse_tenbin("an array's data does not fit its shape");
    arrays.emplace_back(Array(dtype, shape, Bytes::copy_of(data)));
  }
  return arrays;
}

std::string encode_tenbin(const Value& value) {
  std::string packed;
  for (const Value& element : value.kind() == Value::Kind::array ? Value::List{value} : value.list()) {
    const Array& array = element.array();
    if (array.shape().size() > tenbin_dimensions || array.dtype() == DType::boolean ||
        is_complex(array.dtype())) {
      throw UsageError("tenbin holds no booleans, no complex numbers and not over 9 dimensions; use npy");
    }
    std::string header = numpy_code(array.dtype());
    header.resize(2 * word_size);
    header += number_bytes(array.shape().size());
    for (const std::int64_t extent : array.shape()) header += number_bytes(static_cast<std::size_t>(extent));
    packed += chunk_of(header) + chunk_of(array.bytes().view());
  }
  return packed;
}

}  // namespace wds
