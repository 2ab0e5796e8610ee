#pragma once

#include "wds/core/limits.hpp"
#include "wds/core/value.hpp"

namespace wds {

/// The one tensor in a file from `torch.save`. bfloat16 is widened to float32. Throws `DataError`.
Array decode_saved_tensor(const Bytes& bytes, const Limits& limits);

}  // namespace wds
