#include "codec/saved_tensor.hpp"

#include <cstring>
#include <map>

#include "codec/formats.hpp"
#include "codec/zip.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

[[noreturn]] void refuse_tensor(const std::string& cause) {
  throw DataError(cat("not one plain tensor from torch.save (", cause,
                      "); pickles are never run, so store other objects as npy, npz or json"));
}

/// The constants in a pickle, in order. Nothing is built or called: a tensor's description is a fixed
/// sequence.
struct PickleConstants {
  std::vector<std::string> names;  // of classes and functions
  std::vector<std::string> strings;
  std::vector<std::int64_t> numbers;
};

PickleConstants scan_pickle(std::string_view rest) {
  const auto take = [&](std::size_t size) {
    if (size > rest.size()) refuse_tensor("its pickle is truncated");
    return std::exchange(rest, rest.substr(size)).substr(0, size);
  };
  const auto take_number = [&](std::size_t size) {
    if (size > 8) refuse_tensor("a number is too large");
    std::uint64_t number = 0;
    std::memcpy(&number, take(size).data(), size);
    return number;
  };
  const auto take_line = [&] {
    const std::string_view line = take(rest.find('\n'));
    take(1);
    return line;
  };
  // Opcodes that only arrange the stack, with the size of their argument.
  static const std::map<char, std::size_t> structure{
      {'\x80', 1}, {'\x95', 8}, {'q', 1},    {'r', 4}, {'\x94', 0}, {'(', 0},    {')', 0},   {'t', 0},
      {'\x85', 0}, {'\x86', 0}, {'\x87', 0}, {'Q', 0}, {'R', 0},    {'\x88', 0}, {'\x89', 0}};
  PickleConstants found;
  for (char code = take(1)[0]; code != '.'; code = take(1)[0]) {
    if (code == 'c') {
      const std::string_view module = take_line();
      found.names.push_back(cat(module, ".", take_line()));
    } else if (code == '\x93' && found.strings.size() >= 2) {
      found.names.push_back(cat(found.strings.end()[-2], ".", found.strings.back()));
      found.strings.resize(found.strings.size() - 2);
    } else if (code == 'X' || code == '\x8c') {
      found.strings.emplace_back(take(take_number(code == 'X' ? 4 : 1)));
    } else if (code == 'K' || code == 'M' || code == 'J' || code == '\x8a') {
      found.numbers.push_back(static_cast<std::int64_t>(take_number(code == 'K'   ? 1
                                                                    : code == 'M' ? 2
                                                                    : code == 'J' ? 4
                                                                                  : take_number(1))));
    } else if (structure.contains(code)) {
      take(structure.at(code));
    } else {
      refuse_tensor("its pickle holds other objects");
    }
  }
  return found;
}

const Bytes& file_in(const Fields& files, const std::string& ending) {
  for (const Field& file : files) {
    if (file.name.ends_with(ending)) return file.value.bytes();
  }
  refuse_tensor(cat("it has no ", quote(ending)));
}

Array widen_bfloat16(const Array& halves) {
  Array wide(DType::float32, halves.shape());
  auto* out = reinterpret_cast<std::uint32_t*>(wide.bytes().data());
  for (const std::uint16_t half : halves.values<std::uint16_t>()) *out++ = std::uint32_t{half} << 16U;
  return wide;
}

}  // namespace

Array decode_saved_tensor(const Bytes& bytes, const Limits& limits) {
  static const std::map<std::string, DType> storages{
      {"torch.BoolStorage", DType::boolean},   {"torch.ByteStorage", DType::uint8},
      {"torch.CharStorage", DType::int8},      {"torch.ShortStorage", DType::int16},
      {"torch.IntStorage", DType::int32},      {"torch.LongStorage", DType::int64},
      {"torch.HalfStorage", DType::float16},   {"torch.FloatStorage", DType::float32},
      {"torch.DoubleStorage", DType::float64}, {"torch.BFloat16Storage", DType::uint16}};
  if (!bytes.view().starts_with("PK")) refuse_tensor("it is not in the zip format of PyTorch 1.6 and later");
  const Fields files = unzip(bytes, limits);
  const auto [names, strings, numbers] = scan_pickle(file_in(files, "/data.pkl").view());
  // The strings are "storage", its key and its device; the numbers its length, then offset, shape and
  // strides.
  if (names.size() != 3 || names[0] != "torch._utils._rebuild_tensor_v2" || !storages.contains(names[1]) ||
      strings.size() != 3 || numbers.size() < 2 || numbers.size() % 2 != 0 || numbers.size() > 130) {
    refuse_tensor("its pickle holds other objects");
  }
  const DType dtype = storages.at(names[1]);
  const auto middle = numbers.begin() + 1 + static_cast<std::ptrdiff_t>(numbers.size() / 2);
  const Shape shape(numbers.begin() + 2, middle);
  const Shape strides(middle, numbers.end());
  if (checked_size(dtype, shape, limits) == 0)
    return {dtype == DType::uint16 ? DType::float32 : dtype, shape};

  const std::string_view data = file_in(files, "/data/" + strings[1]).view();
  std::int64_t last = numbers[1];
  for (std::size_t d = 0; d < shape.size(); ++d) {
    std::int64_t reach = 0;
    if (strides[d] < 0 || __builtin_mul_overflow(shape[d] - 1, strides[d], &reach) ||
        __builtin_add_overflow(last, reach, &last))
      last = -1;
    if (last < 0) break;
  }
  if (numbers[1] < 0 || last < 0 || static_cast<std::size_t>(last) >= data.size() / size_of(dtype))
    refuse_tensor("it reaches outside its storage");
  Array array =
      gather(dtype, shape, strides, data.substr(static_cast<std::size_t>(numbers[1]) * size_of(dtype)));
  return dtype == DType::uint16 ? widen_bfloat16(array) : array;
}

}  // namespace wds
