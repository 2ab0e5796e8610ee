#pragma once

#include <string>
#include <unordered_map>

#include "format/tar/tar_reader.hpp"

namespace wds {

/// Finds the data of hard links by reading the shard a second time, so that shards without any pay nothing.
class HardLinks {
 public:
  HardLinks(Opener& opener, const std::string& url);

  /// The data of the last file called `target` before `offset`, if there is one.
  std::optional<Bytes> read(const std::string& target, std::uint64_t offset);

 private:
  std::uint64_t largest_;
  TarReader scanner_;
  TarReader fetcher_;
  std::unordered_map<std::string, std::uint64_t> starts_;
  std::unordered_map<std::uint64_t, Bytes> kept_;  // going back in a compressed shard means unpacking it anew
  std::size_t kept_bytes_ = 0;
};

}  // namespace wds
