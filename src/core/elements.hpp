#pragma once

#include "wds/core/value.hpp"

namespace wds {

inline bool is_complex(DType dtype) { return dtype == DType::complex64 || dtype == DType::complex128; }

/// An array whose elements all are `value`. Throws `UsageError` if the type cannot hold it.
Array filled_array(DType dtype, Shape shape, double value, const Allocator& allocate = {});

/// One element of that type, at any address, as a whole or a real number. An uint64 keeps its bits. Throws
/// `DataError` for a complex one.
Value element_value(DType dtype, const void* element);

/// All elements as real numbers.
std::vector<double> real_elements(const Array& array);

}  // namespace wds
