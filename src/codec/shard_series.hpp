#pragma once

#include <set>

#include "format/index/index_file.hpp"

namespace wds {

/// One spelling for each place that a shard can be written to. A link in the last component is not
/// followed, since writing replaces the link itself.
std::string place_of(const std::string& url);

/// Removes what described an earlier shard at this URL: other tools' counts on a local disk, and with
/// `from_index` its entry in the index beside it.
void remove_sidecars_of(const std::string& url, bool from_index, const IoOptions& io);

/// The shards that a pattern names on a disk or in S3, whoever has written them.
class ShardSeries {
 public:
  ShardSeries(std::string pattern, IoOptions io);

  std::string name(std::uint64_t number) const;

  /// The number that the pattern gives the shard at this URL, if it is one of the series.
  std::optional<std::uint64_t> number_of(const std::string& url) const;

  /// The parts of a shard's place on both sides of its number.
  const std::string& before_number() const { return before_number_; }
  const std::string& after_number() const { return after_number_; }

  /// The files that a listing or the index shows, and whose names start as those of the series do.
  std::vector<std::string> neighbours(const IndexContent& index) const;

  /// The numbers, from `first` on, of the shards that exist.
  std::set<std::uint64_t> stored(const std::vector<std::string>& neighbours, std::uint64_t first) const;

  /// Fails if a neighbour differs from the series only in its number's width, its "-of-" total or its
  /// compression. The two would share an index, and be read as one dataset.
  void refuse_lookalikes(const std::vector<std::string>& neighbours) const;

  /// Removes a shard and its sidecars, but not its entry in the index that the series shares.
  void remove(std::uint64_t number) const;

  /// Removes the temporary files or the unfinished uploads that killed writers of these shards have left.
  void remove_parts(const std::set<std::uint64_t>& numbers) const;

 private:
  bool number_follows_digit() const;

  std::string pattern_;
  IoOptions io_;
  std::string before_number_;
  std::string after_number_;
};

}  // namespace wds
