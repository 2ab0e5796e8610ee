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

#include "wds/io/options.hpp"

namespace wds {

class Value;
struct KeyOptions;
struct Table;
struct TableOptions;

namespace detail {
struct KeyedTable;
struct SelectedSamples;
struct Sidecar;
struct ShardRelations;
class ViewStep;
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

/// What becomes of a sample for which a table has no row, or a joined shard no fields.
enum class Missing {
  error,
  keep,  ///< It stays as it is.
  drop   ///< It is left out, and does not count towards the length.
};

/// How `Shards::joined_with` joins.
struct JoinOptions {
  Missing missing = Missing::error;
  /// The joined fields that replace those of the same name. Any other that differs is an error.
  std::vector<std::string> replace{};
};

/// Names the shards of a dataset: a spec, several specs, or shards with their counts. A spec is a path, URL,
/// brace pattern, `a::b` list, glob, folder, index, saved view, YAML file or text file of shards. Nothing is
/// looked up until iteration starts.
///
/// The methods from `only` to `balanced` give a view: some of the samples, perhaps with weights or further
/// fields, which are read in place. A view is worked out once, at its first use. Its shards must be local or
/// have an index. The tables and their options are in "wds/views/table.hpp".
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
  /// the n-th of these. Reading is quickest if they are in the same order.
  Shards joined_with(Shards other, const JoinOptions& options = {}) const;

  /// The view of only the samples with these keys, or with those in a table's column "key".
  Shards only(std::vector<std::string> keys) const;
  Shards only(Table keys, const KeyOptions& options) const;

  /// The view of all the other samples.
  Shards without(std::vector<std::string> keys) const;
  Shards without(Table keys, const KeyOptions& options) const;

  /// The view in which each sample has its row of a table. The next methods can then name its columns.
  Shards with_table(Table table, const TableOptions& options) const;

  /// The view of the samples whose cell in that column is true, or passes `keep`. A null does not.
  Shards where(const std::string& column, const std::function<bool(const Value&)>& keep = {}) const;

  /// The view in which a sample comes as often in each pass as its weight says. A weight of 2.5 gives it two
  /// or three times, and every pass has the same length. The weights multiply any earlier ones.
  Shards weighted(const std::string& column) const;
  /// The same by a list with the columns "key" and "weight". A sample that it lacks keeps its weight.
  Shards weighted(Table weights, const KeyOptions& options) const;

  /// The view of the same length in which all values of that column are equally frequent.
  Shards balanced(const std::string& column) const;

  /// Stores the view in a file, local or in S3, whose name ends in ".json". That name is then a spec.
  void save(const std::string& url, const IoOptions& io = {}) const;

  /// How many samples one pass has.
  std::uint64_t count(const IoOptions& io = {}) const;

  /// What the library reads of this object.
  const std::vector<Shards>& joined() const { return joined_; }
  const JoinOptions& join_options() const { return join_options_; }
  const std::vector<std::shared_ptr<const detail::ViewStep>>& view_steps() const { return view_steps_; }
  const std::vector<std::string>& specs() const { return specs_; }
  const std::vector<Shard>* listed() const { return listed_.get(); }
  const std::string& index() const { return index_; }
  bool uses_sidecars() const { return uses_sidecars_; }
  bool allows_unfinished() const { return allows_unfinished_; }

 private:
  Shards with_step(std::shared_ptr<const detail::ViewStep> step, bool reads_table = false) const;

  std::vector<std::string> specs_;
  std::shared_ptr<const std::vector<Shard>> listed_;
  std::vector<Shards> joined_;
  JoinOptions join_options_;  // Of one of another's `joined_`.
  std::vector<std::shared_ptr<const detail::ViewStep>> view_steps_;
  std::shared_ptr<const detail::KeyedTable> last_table_;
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
