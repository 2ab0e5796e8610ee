#pragma once

#include <exception>
#include <memory>
#include <string>

#include "format/index/offsets.hpp"
#include "format/tar/archive_writer.hpp"
#include "wds/codec/writer.hpp"

namespace wds {

/// The bytes that end a tar.
inline constexpr std::uint64_t end_marker_bytes = 1024;

/// The name that a pattern such as "train-%06d.tar" gives a number. A wrong pattern is a `UsageError`.
std::string shard_name(const std::string& pattern, std::uint64_t number);

/// The sample with its fields as bytes, in order of name. One that would not read back is a `UsageError`.
Sample encoded_for_shard(const Sample& sample, const std::vector<Encoder>& encoders);

/// One shard that is being written, with no index. Destroying it before `commit` leaves nothing.
class ShardFile {
 public:
  /// `number` is its place in a series. Messages show it where the URL does not.
  ShardFile(std::string url, const WriteOptions& options, std::optional<std::uint64_t> number = {});

  /// Adds a sample from `encoded_for_shard`. After a failure other than a `UsageError`, it must be dropped.
  void add(const Sample& encoded);

  /// Ends the tar and gives it its name.
  Shard commit();

  std::uint64_t count() const { return starts_.size(); }
  /// The size before compression, if it were committed now.
  std::uint64_t bytes() const { return tar_.offset() + end_marker_bytes; }
  /// After `commit`, with the end of the last sample.
  const SampleStarts& starts() const { return starts_; }

 private:
  template <class Action>
  void naming_the_shard(Action action) const;

  std::string url_;
  std::optional<std::uint64_t> number_;
  std::unique_ptr<ByteSink> sink_;
  std::uint64_t stored_bytes_ = 0;
  ArchiveWriter tar_;
  SampleStarts starts_;
  std::string last_key_;
};

}  // namespace wds
