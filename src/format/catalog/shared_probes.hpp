#pragma once

#include <filesystem>
#include <map>
#include <mutex>
#include <string>
#include <vector>

#include "io/local/descriptor.hpp"
#include "io/opener.hpp"

namespace wds {

/// What a search through many small files on a server has found, shared by the ranks that start together and
/// have the same cache folder. One of them searches while the others wait. Nothing is taken from an earlier
/// run, so nothing is stale. Safe from many threads.
class SharedProbes {
 public:
  /// What a file held: nothing of use, or a count.
  using Finding = std::optional<std::uint64_t>;

  /// `urls` tell this search from others. With only a few remote ones, nothing is shared.
  SharedProbes(const std::string& kind, const std::vector<std::string>& urls, const IoOptions& io,
               const std::stop_token& stop);

  /// What another rank or `note` has found at that URL, if it has been looked at.
  std::optional<Finding> known(const std::string& url);
  void note(const std::string& url, Finding finding);

  /// Hands the findings to the ranks that are waiting. Without this call, the next one searches itself.
  void publish();

 private:
  bool load();

  std::filesystem::path path_;
  Descriptor lock_;
  std::mutex mutex_;
  std::map<std::string, Finding> findings_;  // By a hash of the URL, which may hold a secret.
};

/// The folder for what the library keeps of its own accord, such as the counts of scanned shards.
std::filesystem::path own_cache_folder();

}  // namespace wds
