#pragma once

#include <cstdint>
#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "format/index/key_hash.hpp"
#include "io/opener.hpp"
#include "wds/format/shard.hpp"

namespace wds {

/// Where a sample starts in the decompressed shard, and its `hash_of_key`, or 0 if that is unknown.
struct SampleStart {
  std::uint64_t offset = 0;
  std::uint64_t key_hash = 0;
};

/// Where each sample of a shard starts, followed by where the last one ends.
using SampleStarts = std::vector<SampleStart>;

/// Where a shard's count came from, and its offsets if there are any.
struct detail::Sidecar {
  enum class Offsets {
    none,
    folder,  ///< `location` is a prefix, to which the shard's `offsets_id` is added.
    dali,    ///< `url` holds them.
    memory   ///< `starts` holds them.
  };
  std::string url{};
  Offsets offsets = Offsets::none;
  std::string location{};
  SampleStarts starts{};
  std::exception_ptr scan_failure{};  ///< If set, the count covers only the samples before the damage.
  /// Set where the folder is a cache, which may be cleared at any time. It finds a shard's offsets again.
  std::function<SampleStarts(Opener&, const Shard&)> scan_again{};
};

/// The content of an offsets file.
std::string encode_offsets(const SampleStarts& starts);

/// The name of an offsets file within its folder.
std::string offsets_file_name(std::uint64_t id);

/// The number of samples in an offsets file, if it is whole and of this version.
std::optional<std::uint64_t> count_in_offsets_file(Opener& opener, const std::string& url);

/// Names what a shard holds, by the keys and places of its samples. It is never 0.
std::uint64_t digest_of(const SampleStarts& starts);

bool has_offsets(const Shard& shard);

/// Whether its offsets come with the hashes of the keys, as DALI's do not.
bool has_key_hashes(const Shard& shard);

/// Whether its offsets come from an index of ours. Then its `offsets_id` is their `digest_of`.
bool has_own_index(const Shard& shard);

/// The damage that counting the shard met, if any.
inline std::exception_ptr scan_failure_of(const Shard& shard) {
  return shard.sidecar ? shard.sidecar->scan_failure : nullptr;
}

/// The offsets of one shard. Our own are fetched entry by entry, so memory does not grow with the shard.
class OffsetTable {
 public:
  struct Extent {
    SampleStart start;
    std::uint64_t end = 0;
  };

  OffsetTable(Opener& opener, const Shard& shard);

  /// Lets a server start on what `all` needs. Never waits.
  void prepare();

  /// All entries, which it then keeps.
  const SampleStarts& all();

  /// `bounded` says that no later entry will be asked for soon.
  Extent extent(std::uint64_t index, bool bounded);

  /// The key hashes of all samples.
  std::vector<std::uint64_t> key_hashes();

 private:
  void open(bool whole);
  void read_entries(std::uint64_t first, std::span<SampleStart> out, bool bounded);
  [[noreturn]] void fail(const std::string& cause) const;

  Opener& opener_;
  Shard shard_;
  std::uint64_t count_;
  bool is_open_ = false;
  std::string url_;
  std::unique_ptr<ByteSource> file_;
  SampleStarts parsed_;
  std::optional<std::pair<std::uint64_t, SampleStart>> last_read_;  // so that neighbours need no step back
};

}  // namespace wds
