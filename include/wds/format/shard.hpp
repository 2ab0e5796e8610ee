#pragma once

#include <concepts>
#include <cstdint>
#include <functional>
#include <initializer_list>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace wds {

namespace detail {
struct SelectedSamples;
struct Sidecar;
struct ShardRelations;
}  // namespace detail

/// One tar file, or a run of its samples.
struct Shard {
  std::string url{};                     ///< Its path or URL.
  std::optional<std::uint64_t> count{};  ///< The samples in the whole file, if known. Checked when read.
  std::optional<std::uint64_t> bytes{};  ///< The size of the file, if known. Checked when read.
  std::uint64_t begin = 0;               ///< The first sample to read.
  std::optional<std::uint64_t> end{};    ///< One past the last sample to read; by default, all.
  bool padding = false;                  ///< Whether these samples are repeats that even out the ranks.

  /// Where the count came from, where the offsets are, which other shards are read or drawn with this one,
  /// and which samples between `begin` and `end` are read if not all are. Only the library sets these.
  std::shared_ptr<const detail::Sidecar> sidecar{};
  std::uint64_t offsets_id = 0;
  std::shared_ptr<const detail::ShardRelations> ties{};
  std::shared_ptr<const detail::SelectedSamples> selected{};
};

/// Names the shards of a dataset: a spec, several specs, or shards with their counts. A spec is a path, URL,
/// brace pattern, `a::b` list, glob, folder, index, YAML file or text file of shards. Nothing is looked up
/// until iteration starts.
class Shards {
 public:
  template <std::convertible_to<std::string> Spec>
  Shards(const Spec& spec) : specs_{std::string(spec)} {}
  Shards(std::vector<std::string> specs) : specs_(std::move(specs)) {}
  Shards(std::initializer_list<std::string> specs) : specs_(specs) {}
  /// The URLs are taken literally.
  Shards(std::vector<Shard> shards)
      : listed_(std::make_shared<const std::vector<Shard>>(std::move(shards))) {}

  /// The same shards, with counts and offsets from an index that does not lie beside them.
  Shards with_index(std::string index) const {
    Shards shards = *this;
    shards.index_ = std::move(index);
    return shards;
  }

  /// The same shards, ignoring the indexes and sidecars beside them.
  Shards without_sidecars() const {
    Shards shards = *this;
    shards.uses_sidecars_ = false;
    return shards;
  }

  /// The same shards, even if their writer is still running or was interrupted, so that some may be missing.
  Shards allow_unfinished() const {
    Shards shards = *this;
    shards.allows_unfinished_ = true;
    return shards;
  }

  /// The same shards, with the further fields that `other` holds. Its n-th shard must have the same keys as
  /// the n-th of these, in the same order.
  Shards joined_with(Shards other) const {
    Shards shards = *this;
    shards.joined_.push_back(std::move(other));
    return shards;
  }

  const std::vector<Shards>& joined() const { return joined_; }
  const std::vector<std::string>& specs() const { return specs_; }
  const std::vector<Shard>* listed() const { return listed_.get(); }
  const std::string& index() const { return index_; }
  bool uses_sidecars() const { return uses_sidecars_; }
  bool allows_unfinished() const { return allows_unfinished_; }

 private:
  std::vector<std::string> specs_;
  std::shared_ptr<const std::vector<Shard>> listed_;
  std::vector<Shards> joined_;
  std::string index_;
  bool uses_sidecars_ = true;
  bool allows_unfinished_ = false;
};

/// How the members of a tar become samples.
struct ReadOptions {
  /// If any are named, only these fields are read, and the others cost no memory. "jpg;png" names two,
  /// and "jpg" also stands for "jpeg".
  std::vector<std::string> fields{};
  /// Changes each member's name before grouping. An empty name leaves the member out.
  std::function<std::string(std::string_view name)> rename{};
  /// Accepts a tar that just stops after a member, or that has long runs of zeros between or after its
  /// members. Neither can be told from a download that was not finished.
  bool allow_missing_end_marker = false;
  /// Only warns of a sample that consists of symbolic links, as befits a listing of a shard.
  bool warn_of_lone_links = false;
};

}  // namespace wds
