#pragma once

#include "wds/core/limits.hpp"
#include "wds/core/value.hpp"

namespace wds {

/// What a file from `torch.save` holds: a tensor, or dicts and lists of tensors, numbers and texts. With
/// `widens`, bfloat16 becomes float32. Throws `DataError`.
Value decode_saved_tensors(const Bytes& bytes, const Limits& limits, bool widens = false);

}  // namespace wds
