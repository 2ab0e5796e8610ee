#include <algorithm>
#include <array>
#include <cstring>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";
constexpr std::size_t most_dimensions = 64;  // as in NumPy

// In the order of DType.
constexpr std::array<std::string_view, 12> numpy_codes{"b1", "u1", "u2", "u4", "u8", "i1",
                                                       "i2", "i4", "i8", "f2", "f4", "f8"};

[[noreturn]] void refuse_npy(const std::string& cause) {
  throw DataError(cat("not a valid npy array: ", cause, "; save it again"));
}

/// What follows `'name':` in the header, which is a Python dictionary with three plain entries.
std::string_view header_entry(std::string_view header, std::string_view name) {
  const std::size_t at = header.find(name);
  const std::size_t colon = header.find(':', at);
  if (colon == std::string_view::npos) refuse_npy(cat("its header has no ", name));
  return trim(header.substr(colon + 1));
}

Shape parse_shape(std::string_view text) {
  const std::size_t close = text.find(')');
  if (!text.starts_with('(') || close == std::string_view::npos) refuse_npy("its shape is no tuple");
  Shape shape;
  for (std::string_view part : split(text.substr(1, close - 1), ',')) {
    part = trim(part);
    if (part.ends_with('L')) part.remove_suffix(1);  // Python 2
    if (part.empty()) continue;
    const auto extent = parse_number<std::int64_t>(part);
    if (!extent || shape.size() == most_dimensions) refuse_npy("its shape is not up to 64 numbers");
    shape.push_back(*extent);
  }
  return shape;
}

Shape dense_strides(const Shape& shape, bool column_major) {
  Shape strides(shape.size());
  std::int64_t stride = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    const std::size_t dimension = column_major ? i : shape.size() - 1 - i;
    strides[dimension] = stride;
    if (__builtin_mul_overflow(stride, shape[dimension], &stride))
      stride = 0;  // only beside an extent of zero
  }
  return strides;
}

}  // namespace

std::string numpy_code(DType dtype) {
  if (dtype == DType::bfloat16) throw UsageError("NumPy's formats have no bfloat16; store it as safetensors");
  return std::string(numpy_codes.at(static_cast<std::size_t>(dtype)));
}

DType dtype_from_numpy(std::string_view code) {
  const auto* found = std::find(numpy_codes.begin(), numpy_codes.end(), code);
  if (found == numpy_codes.end()) {
    throw DataError(cat("its element type ", quote(code.substr(0, 40)),
                        " is not supported; save it as booleans, integers or floats"));
  }
  return static_cast<DType>(found - numpy_codes.begin());
}

std::size_t checked_size(DType dtype, const Shape& shape, const Limits& limits) {
  const std::size_t size = size_of(dtype, shape);
  if (size > limits.array_bytes) {
    throw DataError(cat("an array of ", size, " bytes is past the limit of ", limits.array_bytes,
                        "; raise limits.array_bytes"));
  }
  return size;
}

Array gather(DType dtype, const Shape& shape, const Shape& strides, std::string_view data) {
  Array array(dtype, shape);
  const std::size_t element = size_of(dtype);
  if (array.size() == 0) return array;
  if (strides == dense_strides(shape, false)) {
    std::memcpy(array.bytes().data(), data.data(), array.bytes().size());
    return array;
  }
  Shape index(shape.size());
  std::int64_t from = 0;
  for (std::size_t to = 0; to < array.size(); ++to) {
    std::memcpy(array.bytes().data() + to * element, data.data() + static_cast<std::size_t>(from) * element,
                element);
    for (std::size_t d = shape.size(); d-- > 0; index[d] = 0) {
      if (++index[d] < shape[d]) {
        from += strides[d];
        break;
      }
      from -= strides[d] * (shape[d] - 1);
    }
  }
  return array;
}

Value decode_npy(const Bytes& bytes, const Limits& limits) {
  std::string_view rest = bytes.view();
  if (!rest.starts_with(npy_magic) || rest.size() < 12) refuse_npy("it does not start as one");
  if (rest[6] < 1 || rest[6] > 3) refuse_npy("its version is unknown");
  const std::size_t length_bytes = rest[6] == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, rest.data() + 8, length_bytes);
  rest.remove_prefix(8 + length_bytes);
  if (length > rest.size()) refuse_npy("its header is truncated");
  std::string_view header = rest.substr(0, length);
  header =
      header.substr(0, header.rfind('}') + 1);  // Up to 64 spaces follow, and each look-up would pass them.
  rest.remove_prefix(length);

  std::string_view type = header_entry(header, "descr");
  type = type.starts_with('\'') || type.starts_with('"') ? type.substr(1, type.find(type[0], 1) - 1)
                                                         : "|structured";
  const DType dtype = dtype_from_numpy(type.substr(std::min<std::size_t>(1, type.size())));
  const Shape shape = parse_shape(header_entry(header, "shape"));
  if (checked_size(dtype, shape, limits) > rest.size()) refuse_npy("its data is truncated");

  Array array = gather(dtype, shape,
                       dense_strides(shape, header_entry(header, "fortran_order").starts_with("True")), rest);
  const std::span<std::byte> data = array.bytes().span();
  const std::size_t element = size_of(dtype);
  for (std::size_t at = 0; type.starts_with('>') && at < data.size(); at += element)
    std::reverse(&data[at], &data[at] + element);
  if (dtype == DType::boolean) {
    for (std::byte& flag : data) flag = flag == std::byte{0} ? std::byte{0} : std::byte{1};
  }
  return array;
}

std::string encode_npy(const Value& value) {
  const Array& array = value.array();
  if (array.shape().size() > most_dimensions)
    throw UsageError("npy holds at most 64 dimensions; reshape the array");
  std::string header = cat("{'descr': '", size_of(array.dtype()) == 1 ? "|" : "<", numpy_code(array.dtype()),
                           "', 'fortran_order': False, 'shape': (", join(array.shape()),
                           array.shape().size() == 1 ? "," : "", "), }");
  header.append(63 - (10 + header.size()) % 64, ' ').push_back('\n');  // the data starts at a multiple of 64
  const std::string prefix{1, 0, static_cast<char>(header.size() % 256),
                           static_cast<char>(header.size() / 256)};
  return cat(npy_magic, prefix, header, array.bytes().view());
}

}  // namespace wds
