#include "core/elements.hpp"

#include <bit>
#include <cmath>
#include <cstring>
#include <limits>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

double half_value(std::uint16_t bits) {
  const int exponent = (bits >> 10U) & 31U;
  const double fraction = bits & 1023U;
  const double size = exponent == 0    ? std::ldexp(fraction, -24)
                      : exponent == 31 ? (fraction == 0 ? HUGE_VAL : std::nan(""))
                                       : std::ldexp(fraction + 1024, exponent - 25);
  return (bits >> 15U) != 0 ? -size : size;
}

template <class T>
bool try_fill(const Array& array, double value) {
  if (array.dtype() != dtype_of<T>()) return false;
  using Range = std::numeric_limits<T>;
  const bool fits = Range::is_integer
                        ? value == std::floor(value) && value >= static_cast<double>(Range::min()) &&
                              value < std::ldexp(1, Range::digits)
                        : !std::isfinite(value) || std::abs(value) <= static_cast<double>(Range::max());
  if (fits) std::fill_n(array.values<T>().begin(), array.size(), static_cast<T>(value));
  return fits;
}

template <class... Types>
bool fill_as_any(const Array& array, double value) {
  return (try_fill<Types>(array, value) || ...);
}

}  // namespace

Array filled_array(DType dtype, Shape shape, double value, const Allocator& allocate) {
  Array array(dtype, std::move(shape), allocate);
  if (value == 0) {
    std::memset(array.bytes().data(), 0, array.bytes().size());
  } else if (!fill_as_any<bool, std::uint8_t, std::uint16_t, std::uint32_t, std::uint64_t, std::int8_t,
                          std::int16_t, std::int32_t, std::int64_t, float, double>(array, value)) {
    throw UsageError(cat("an array of ", name_of(dtype), " cannot be filled with ", value,
                         "; choose another value, or convert the array in a map"));
  }
  return array;
}

Value element_value(DType dtype, const void* element) {
  const auto as = [&]<class T>(T value) {
    std::memcpy(&value, element, sizeof value);
    return value;
  };
  switch (dtype) {
    case DType::boolean:
    case DType::uint8:
      return as(std::uint8_t{});
    case DType::uint16:
      return as(std::uint16_t{});
    case DType::uint32:
      return as(std::uint32_t{});
    case DType::uint64:
      return as(std::uint64_t{});
    case DType::int8:
      return as(std::int8_t{});
    case DType::int16:
      return as(std::int16_t{});
    case DType::int32:
      return as(std::int32_t{});
    case DType::int64:
      return as(std::int64_t{});
    case DType::float32:
      return as(float{});
    case DType::float16:
      return half_value(as(std::uint16_t{}));
    case DType::bfloat16:
      return std::bit_cast<float>(std::uint32_t{as(std::uint16_t{})} << 16U);
    case DType::float64:
      return as(double{});
    default:
      throw DataError("complex numbers cannot stand for real ones; take their real parts in a map");
  }
}

std::vector<double> real_elements(const Array& array) {
  std::vector<double> numbers(array.size());
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    const Value value = element_value(array.dtype(), array.bytes().data() + i * size_of(array.dtype()));
    numbers[i] = value.kind() == Value::Kind::real ? value.real() : static_cast<double>(value.integer());
  }
  return numbers;
}

}  // namespace wds
