#pragma once

#include <memory>

#include "format/index/offsets.hpp"
#include "format/tar/sample_parser.hpp"

namespace wds {

/// Reads a shard's samples by number, by the shortest way known, and holds the shard against what is
/// recorded about it. A `BadSample` leaves it usable; any other error does not.
class ShardReader {
 public:
  /// A place that an earlier read has seen.
  struct Known {
    std::uint64_t index = 0;
    SampleStart start;              ///< Only the low 32 bits of the hash are compared.
    std::uint64_t shard_bytes = 0;  ///< The size that the shard had then, or 0.
  };

  /// What is likely to be read after a sample.
  enum class Access {
    sequential,  ///< Its successors.
    sparse,      ///< Some later samples.
    random       ///< Anything.
  };

  ShardReader(Opener& opener, Shard shard, const ReadOptions& options, bool name_unread = false);

  /// The sample with that number, or nothing if the shard, whose count is unknown, ends before it. A
  /// `run_end` other than 0 is the next sample that is not wanted, so nothing is read ahead from there on.
  std::optional<Sample> read(std::uint64_t index, Access access = Access::sequential, bool with_data = true,
                             std::uint64_t run_end = 0);

  /// Goes on to another piece of the same file, if that lies after the present one. Says whether it does.
  bool move_on_to(const Shard& piece);

  /// Throws if samples follow the last one that was counted, just after that one was read.
  void check_nothing_follows();

  /// After the last sample of a range, passes the unnumbered ones that follow it, which no other range takes.
  void pass_end_of_range();

  /// Hands over the unnumbered samples of the shard's range that lie before the latest sample that was read,
  /// or with `all` every one that has been passed.
  std::vector<UnnumberedSample> take_unnumbered(bool all);
  bool has_unnumbered() const { return parser_.has_unnumbered(); }

  /// Offers a shortcut for later reads.
  void remember(const Known& known);

  /// Lets a server start on the shard. With `by_offsets`, `expect` is to follow. Never waits.
  void prepare(bool by_offsets = false);

  /// Says that the samples with these numbers are read next, in this order. The shard must have offsets.
  void expect(std::span<const std::uint32_t> numbers);

  /// Whether the sample at `offset` is within the last few megabytes, as far as can be told.
  bool nears_end(std::uint64_t offset);
  bool at_end() const { return extent_end_ == 0 && parser_.at_end(); }
  /// The size of the file, after a read.
  std::optional<std::uint64_t> stored_size() { return parser_.tar().input().stored_size(true); }
  const std::vector<std::string>& unread_fields() const { return parser_.unread_fields(); }
  const Shard& shard() const { return shard_; }
  OffsetTable& offsets();

  /// Throws the error for a shard that differs from what is recorded about it.
  [[noreturn]] void fail_stale(const std::string& finding) const;

 private:
  std::optional<Sample> read_extent(std::uint64_t index, std::uint64_t end, Access access);
  void approach(std::uint64_t index);
  std::optional<Sample> parse_next(bool with_data);
  void note_range_border(std::uint64_t index);
  void checked_size(bool at_start);

  Opener& opener_;
  Shard shard_;
  SampleParser parser_;
  std::unique_ptr<OffsetTable> offsets_;
  std::optional<Known> known_;
  std::uint64_t next_ = 0;                    // the number of the sample that the parser gives next
  std::optional<std::uint64_t> jumped_hash_;  // what that sample's key must hash to, after a jump
  std::uint64_t extent_end_ = 0;              // the sample at which the parser was told to end, or 0
  bool size_checked_ = false;
  std::uint64_t range_start_ = 0;  // the offsets of the samples `begin` and `end`, once they have been met
  std::uint64_t range_end_ = UINT64_MAX;
};

/// What reading the headers of a whole shard finds.
struct Scan {
  SampleStarts starts;
  std::optional<std::uint64_t> bytes;
  std::exception_ptr failure;  ///< If set, `starts` covers the whole samples before the damage.
};

Scan scan_shard(Opener& opener, const std::string& url, const ReadOptions& options);

/// Throws if the shard now holds other samples than when a saved run saw `known`. One that is only damaged,
/// missing, mended or recompressed passes.
void refuse_if_rewritten(Opener& opener, const std::string& url, const ReadOptions& options,
                         const ShardReader::Known& known);

}  // namespace wds
