#pragma once

#include <list>

#include "format/shard_reader.hpp"
#include "format/view/view_reader.hpp"

namespace wds {

/// Reads a shard as it was named: through its view, and together with its companions, which hold further
/// fields of the same keys.
class JoinedReader {
 public:
  /// `draw` is as in `draw_order`.
  JoinedReader(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread = false,
               std::uint64_t draw = 0);

  /// These are as in `ShardReader`, but a view's samples have numbers of their own.
  std::optional<Sample> read(std::uint64_t index, ShardReader::Access access, bool with_data = true,
                             std::uint64_t run_end = 0);
  void check_nothing_follows();
  void prepare();

  /// Starts to fetch a view's samples from `index` on, unless it has. It waits for what `prepare` asks for.
  void fetch_ahead(std::uint64_t index);

  /// The reader of the shard itself.
  ShardReader& first() { return first_; }

 private:
  struct Companion {
    Companion(Opener& opener, const Shard& shard, const ReadOptions& options, bool name_unread)
        : reader(opener, shard, options, name_unread), join(shard.ties->join) {}

    /// The numbers of the samples whose keys have that hash. `likely` comes first, if it is one of them.
    std::vector<std::uint64_t> numbers_with(std::uint64_t hash, std::uint64_t likely) const;

    ShardReader reader;
    JoinOptions join;
    /// The hash and the number of each sample, sorted. It is made once the two shards are found to differ.
    std::optional<std::vector<std::pair<std::uint64_t, std::uint64_t>>> numbers;
  };

  std::optional<Sample> read_stored(std::uint64_t number, ShardReader::Access access, bool with_data,
                                    std::uint64_t run_end);
  ViewReader& view(bool random = false);
  void list_keys(Companion& companion);
  std::optional<Sample> read_partner(Companion& companion, const Sample& sample, std::uint64_t index,
                                     ShardReader::Access access, bool with_data, std::uint64_t run_end);
  void check_ends(Companion& companion, std::uint64_t count);
  std::string mismatch(const Companion& companion, const std::string& finding) const;

  Opener& opener_;
  ReadOptions options_;
  Shard shard_;
  std::uint64_t draw_;
  ShardReader first_;
  std::list<Companion> companions_;
  std::optional<ViewReader> view_;
  std::vector<std::string> wanted_fields_;
  bool fetches_ahead_ = false;
  std::uint64_t run_begin_ = 0;  // The view's samples from here up to `run_end_` are neighbours in the file.
  std::uint64_t run_end_ = 0;
};

}  // namespace wds
