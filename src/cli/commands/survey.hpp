#pragma once

#include <map>
#include <string>
#include <vector>

#include "cli/commands.hpp"

namespace wds::cli {

/// One kind of fault in one shard.
struct Problem {
  std::string kind;
  std::string url;
  std::uint64_t count = 1;
  std::string example{};  ///< The first case, with its place and cause.
};

/// What reading and decoding one whole shard finds.
struct Survey {
  struct Layout {
    std::uint64_t samples = 0;
    std::string first_key;
  };

  std::string url;
  std::uint64_t samples = 0;
  bool damaged = false;
  std::uint64_t rotated = 0;  ///< The pictures whose EXIF data says to turn or mirror them.
  std::string first_rotated;
  std::vector<Problem> problems;
  std::map<std::vector<std::string>, Layout>
      layouts;                            ///< By their sorted field names, with split samples joined.
  std::vector<std::uint64_t> key_hashes;  ///< Of the distinct keys.

  void add(const std::string& kind, const std::string& example, std::uint64_t count = 1);
};

Survey survey_shard(const Shard& shard, const CheckFlags& flags);

}  // namespace wds::cli
