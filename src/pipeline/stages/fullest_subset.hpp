#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace wds::detail {

/// The ascending indexes of the sizes whose sum comes nearest to `room` without passing it. Of several such
/// subsets it takes the one that reaches least far into the list. Sizes must be positive.
///
/// A room above 16,384 is counted in coarser units, which bounds the work and may leave a little more empty.
std::vector<std::size_t> fullest_subset(std::span<const std::uint64_t> sizes, std::uint64_t room);

}  // namespace wds::detail
