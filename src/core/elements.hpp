#pragma once

#include "wds/core/array.hpp"

namespace wds {

/// An array whose elements all are `value`. Throws `UsageError` if the type cannot hold it.
Array filled_array(DType dtype, Shape shape, double value, const Allocator& allocate = {});

}  // namespace wds
