#include <utf8.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "codec/formats.hpp"
#include "codec/npy_header.hpp"
#include "core/elements.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::string_view npy_magic = "\x93NUMPY";

// In the order of DType. NumPy has no bfloat16.
constexpr std::array<std::string_view, 15> numpy_codes{"b1", "u1", "u2", "u4", "u8",       "i1", "i2", "i4",
                                                       "i8", "f2", "f4", "f8", "bfloat16", "c8", "c16"};

std::optional<DType> known_dtype(std::string_view code) {
  const auto* found = std::find(numpy_codes.begin(), numpy_codes.end(), code);
  if (found == numpy_codes.end() || code == "bfloat16") return std::nullopt;
  return static_cast<DType>(found - numpy_codes.begin());
}

bool is_ascii(std::string_view text) {
  return std::ranges::all_of(text, [](char letter) { return static_cast<unsigned char>(letter) < 0x80; });
}

/// Takes the header off the start of a file, and returns it in UTF-8. Before version 3 it is in Latin-1.
std::string take_header(std::string_view& rest) {
  if (!rest.starts_with(npy_magic) || rest.size() < 12) refuse_npy("it does not start as one");
  const char version = rest[6];
  if (version < 1 || version > 3) refuse_npy("its version is unknown");
  const std::size_t length_bytes = version == 1 ? 2 : 4;
  std::uint32_t length = 0;
  std::memcpy(&length, rest.data() + 8, length_bytes);
  rest.remove_prefix(8 + length_bytes);
  if (length > rest.size()) refuse_npy("its header is truncated");
  const std::string_view stored = trim(std::exchange(rest, rest.substr(length)).substr(0, length));
  if (version == 3 || is_ascii(stored)) return std::string(stored);
  std::string text;
  for (const char letter : stored) utf8::append(static_cast<unsigned char>(letter), std::back_inserter(text));
  return text;
}

std::string npy_file(std::string_view descr, const Shape& shape, const Bytes& elements) {
  if (shape.size() > NpyHeader::most_dimensions)
    throw UsageError("npy holds at most 64 dimensions; reshape the array");
  std::string header = cat("{'descr': ", descr, ", 'fortran_order': False, 'shape': (", join(shape),
                           shape.size() == 1 ? "," : "", "), }");
  const bool fits_version_1 = header.size() < UINT16_MAX - 64 && is_ascii(header);
  std::string prefix = cat(npy_magic, fits_version_1 ? '\1' : '\3', '\0');
  const std::size_t length_bytes = fits_version_1 ? 2 : 4;
  // The data starts at a multiple of 64.
  header.append(63 - (prefix.size() + length_bytes + header.size()) % 64, ' ').push_back('\n');
  for (std::size_t i = 0; i < length_bytes; ++i) prefix += static_cast<char>(header.size() >> (8 * i));
  return cat(prefix, header, elements.view());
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

/// Elements of any size are gathered as rows of bytes.
NumpyArray other_array(const NpyHeader& header, std::string_view data, const Limits& limits) {
  Shape shape = header.shape;
  shape.push_back(header.element_bytes);
  if (checked_size(DType::uint8, shape, limits) > data.size()) refuse_npy("its data is truncated");
  Shape strides = dense_strides(header.shape, header.is_column_major);
  for (std::int64_t& stride : strides) {
    if (__builtin_mul_overflow(stride, header.element_bytes, &stride)) stride = 0;
  }
  strides.push_back(1);
  return {header.descr, header.shape, gather(DType::uint8, shape, strides, data).bytes()};
}

}  // namespace

std::string numpy_code(DType dtype) {
  if (dtype == DType::bfloat16) throw UsageError("NumPy's formats have no bfloat16; store it as safetensors");
  return std::string(numpy_codes.at(static_cast<std::size_t>(dtype)));
}

DType dtype_from_numpy(std::string_view code) {
  if (const std::optional<DType> dtype = known_dtype(code)) return *dtype;
  throw DataError(cat("its element type ", quote(code.substr(0, 40)),
                      " is not supported; save it as booleans, integers or floats"));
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
  const NpyHeader header = NpyHeader::parse(take_header(rest));
  const std::string_view code = header.code;
  const std::optional<DType> known = known_dtype(code.substr(code.find_first_of("<>|=") == 0 ? 1 : 0));
  if (!known) return other_array(header, rest, limits);
  const DType dtype = *known;
  if (checked_size(dtype, header.shape, limits) > rest.size()) refuse_npy("its data is truncated");

  Array array = gather(dtype, header.shape, dense_strides(header.shape, header.is_column_major), rest);
  const std::span<std::byte> data = array.bytes().span();
  const std::size_t number = size_of(dtype) / (is_complex(dtype) ? 2 : 1);
  for (std::size_t at = 0; code.starts_with('>') && at < data.size(); at += number)
    std::reverse(&data[at], &data[at] + number);
  if (dtype == DType::boolean) {
    for (std::byte& flag : data) flag = flag == std::byte{0} ? std::byte{0} : std::byte{1};
  }
  return array;
}

std::string encode_npy(const Value& value) {
  if (value.kind() == Value::Kind::numpy)
    return npy_file(value.numpy().descr, value.numpy().shape, value.numpy().bytes);
  const Array& array = value.array();
  return npy_file(cat(size_of(array.dtype()) == 1 ? "'|" : "'<", numpy_code(array.dtype()), "'"),
                  array.shape(), array.bytes());
}

}  // namespace wds
