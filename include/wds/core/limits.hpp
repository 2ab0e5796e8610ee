#pragma once

#include <cstdint>

namespace wds {

/// Sizes past which input is refused before memory is allocated for it.
struct Limits {
  std::uint64_t member_bytes = 16ULL << 30U;   ///< One tar member.
  std::uint64_t sample_bytes = 32ULL << 30U;   ///< All members of a sample.
  std::uint64_t sample_fields = 10'000;        ///< The number of members of a sample.
  std::uint64_t unpacked_bytes = 4ULL << 30U;  ///< A compressed field, an index or a sidecar, once unpacked.
  std::uint64_t array_bytes = 16ULL << 30U;  ///< One decoded array, such as a sound or all frames of a video.
  std::uint64_t pixels = 1ULL << 28U;        ///< Width times height of an image or a frame.
  std::uint64_t json_depth = 256;            ///< Nesting in a JSON field.
  std::uint64_t shards = 10'000'000;         ///< Names that one brace pattern expands to.
};

}  // namespace wds
