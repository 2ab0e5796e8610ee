#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <vector>

#include "wds/core/bytes.hpp"

namespace wds {

/// Element types, in the machine's byte order.
enum class DType {
  boolean,
  uint8,
  uint16,
  uint32,
  uint64,
  int8,
  int16,
  int32,
  int64,
  float16,
  float32,
  float64,
  bfloat16,   ///< The upper half of a float32.
  complex64,  ///< Two float32, of which the real part comes first.
  complex128
};

/// NumPy's or torch's name for the type, such as "uint8".
std::string_view name_of(DType dtype);

/// Bytes in one element.
std::size_t size_of(DType dtype);

/// The element type that stands for the C++ type `T`.
template <class T>
constexpr DType dtype_of() {
  static_assert(std::is_arithmetic_v<T> && sizeof(T) <= 8,
                "wds: arrays hold bool, integers, float or double");
  if (std::is_same_v<std::remove_cv_t<T>, bool>) return DType::boolean;
  if (std::is_floating_point_v<T>) return sizeof(T) == 4 ? DType::float32 : DType::float64;
  if (sizeof(T) == 1) return std::is_signed_v<T> ? DType::int8 : DType::uint8;
  if (sizeof(T) == 2) return std::is_signed_v<T> ? DType::int16 : DType::uint16;
  if (sizeof(T) == 4) return std::is_signed_v<T> ? DType::int32 : DType::uint32;
  return std::is_signed_v<T> ? DType::int64 : DType::uint64;
}

/// The extent of each dimension, outermost first.
using Shape = std::vector<std::int64_t>;

/// Bytes in an array of this type and shape. Throws `DataError` for a negative or overflowing shape.
std::size_t size_of(DType dtype, const Shape& shape);

/// A dense row-major array. Copies share the elements.
class Array {
 public:
  /// An array of uninitialised elements.
  Array(DType dtype, Shape shape, const Allocator& allocate = {});

  /// An array over `bytes`, which must have exactly its size.
  Array(DType dtype, Shape shape, Bytes bytes);

  /// A one-dimensional copy of `values`.
  template <class T>
  static Array of(const std::vector<T>& values) {
    Array array(dtype_of<T>(), {static_cast<std::int64_t>(values.size())});
    std::copy(values.begin(), values.end(), array.values<T>().begin());
    return array;
  }

  DType dtype() const { return dtype_; }
  const Shape& shape() const { return shape_; }
  const Bytes& bytes() const { return bytes_; }

  /// The number of elements.
  std::size_t size() const { return bytes_.size() / size_of(dtype_); }

  /// The elements, writable. Throws `UsageError` when `T` is not their type.
  template <class T>
  std::span<T> values() const {
    require(dtype_of<T>());
    return {reinterpret_cast<T*>(bytes_.data()), size()};
  }

  /// The part at `index` of the first dimension, which shares this array's memory.
  Array row(std::size_t index) const;

  /// Type and shape for messages, such as "uint8[224, 224, 3]".
  std::string describe() const;

 private:
  void require(DType dtype) const;

  DType dtype_;
  Shape shape_;
  Bytes bytes_;
};

/// An array of an `npy` or `npz` field whose elements have no `DType`: texts, dates, records or long doubles.
/// Python gets it as the array that `numpy.load` gives.
struct NumpyArray {
  std::string
      descr;  ///< The element type as NumPy spells it, such as `'<U3'` or `[('x', '<u2'), ('t', '<M8[s]')]`.
  Shape shape;
  Bytes bytes;  ///< The elements in row-major order, and in the byte order that `descr` names.
};

}  // namespace wds
