#include "core/elements.hpp"

#include <cmath>
#include <cstring>
#include <limits>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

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

}  // namespace wds
