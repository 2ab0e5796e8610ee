#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "wds/codec/encoder.hpp"
#include "wds/core/sample.hpp"
#include "wds/format/shard.hpp"
#include "wds/io/options.hpp"

namespace wds {

struct WriteOptions {
  /// "none", "gzip", "zstd", "xz", "bzip2", "lz4" or "lzip". By default the name's ending decides.
  std::string compression{};
  /// Tried before the default encoders, such as `image::encoder()`.
  std::vector<Encoder> encoders{};
  /// Whether an existing shard may be replaced. A `ShardWriter` also removes the rest of the old series, when
  /// it is closed.
  bool overwrite = false;
  /// Whether a shard's count and offsets are added to the index beside it. A `pipe:` command has no index.
  bool index = true;
  IoOptions io{};
};

/// Writes one shard, and makes its folder if need be. Equal samples give equal bytes, and the shard gets its
/// name only when it is whole.
class TarWriter {
 public:
  explicit TarWriter(const std::string& url, const WriteOptions& options = {});
  TarWriter(TarWriter&&) noexcept;
  /// Without a `close`, it keeps the samples, but marks the index as unfinished and warns. During an
  /// exception it discards the shard instead.
  ~TarWriter();

  /// Adds a sample, its fields in order of name. A sample that would not read back as it is given is a
  /// `UsageError` that leaves the shard as it was.
  void write(const Sample& sample);

  /// Finishes the shard, and returns it with its count and size.
  Shard close();

  /// Gives up the shard, if it is still open, and leaves nothing under its name.
  void discard();

  /// The samples so far.
  std::uint64_t count() const;

  /// The size, before compression, that the shard would have if it were closed now.
  std::uint64_t bytes() const;

 private:
  struct State;
  State& open_state() const;
  Shard commit(bool is_finished);

  std::unique_ptr<State> state_;
};

struct ShardWriterOptions {
  std::uint64_t max_samples = 100'000;
  /// Before compression, with the tar's headers. Only a shard of one sample can be larger.
  std::uint64_t max_bytes = 3'000'000'000;
  /// The number of the first shard, by default 0. Writers that share a pattern take ranges that do not
  /// overlap. With `overwrite`, each then removes only what an earlier writer with the same `first_shard`
  /// wrote.
  std::optional<std::uint64_t> first_shard{};
  /// Called for each shard once it is whole and has its name.
  std::function<void(const Shard&)> on_shard{};
  WriteOptions write{};
};

/// Writes a series of shards, named by a pattern with one number in it, such as "train-%06d.tar".
/// Until `close`, the index marks the series as unfinished, and readers refuse it.
class ShardWriter {
 public:
  explicit ShardWriter(std::string pattern, ShardWriterOptions options = {});
  ShardWriter(const ShardWriter&) = delete;
  ShardWriter& operator=(const ShardWriter&) = delete;
  /// As `TarWriter`'s.
  ~ShardWriter();

  /// As `TarWriter::write`. It starts a new shard when this sample would not fit.
  void write(const Sample& sample);

  /// Finishes the current shard, if it has any sample, and marks the series as finished. A later `write`
  /// starts the next one.
  void close();

  /// Gives up the current shard. The finished ones stay, and the series stays marked as unfinished.
  void discard();

  /// The name of the shard with that number.
  std::string name(std::uint64_t number) const;

 private:
  struct State;
  void start_shard();
  void finish_shard();
  void look_at_old_shards();
  void mark();

  std::string pattern_;
  ShardWriterOptions options_;
  std::unique_ptr<State> state_;
};

}  // namespace wds
