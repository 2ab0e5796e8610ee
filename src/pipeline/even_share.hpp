#pragma once

#include <cstdint>

#include "pipeline/program.hpp"

namespace wds::detail {

/// One stream's part of `total` samples: `real` of them from `first`, and then `padding` more as repeats.
/// The run wraps around at `total`.
struct EvenShare {
  std::uint64_t first = 0;
  std::uint64_t real = 0;
  std::uint64_t padding = 0;
};

EvenShare even_share(std::uint64_t total, Remainder remainder, const Context& context);

/// Records in `program` that samples are split this way from here on.
void note_even_split(Program& program, const std::string& stage, Remainder remainder);

}  // namespace wds::detail
