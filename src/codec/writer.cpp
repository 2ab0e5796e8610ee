#include "wds/codec/writer.hpp"

#include "codec/shard_file.hpp"
#include "format/series_index.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

/// A destructor's work, of whose failure nobody can be told.
template <class Action>
void warn_on_failure(Action action) noexcept {
  try {
    action();
  } catch (const std::exception& error) {
    warn(cat("a shard was not finished: ", error.what()));
  } catch (...) {
    warn("a shard was not finished: a callback threw; call close() to see what");
  }
}

/// Adds a sample, and calls `give_up` if a failure has left the shard with a part of it.
template <class GiveUp>
void add_or_give_up(ShardFile& file, const Sample& encoded, GiveUp give_up) {
  try {
    file.add(encoded);
  } catch (const UsageError&) {
    throw;
  } catch (...) {
    give_up();
    throw;
  }
}

}  // namespace

struct TarWriter::State {
  State(const std::string& url, const WriteOptions& given) : options(given), file(url, given) {}

  WriteOptions options;
  ShardFile file;
  int exceptions = std::uncaught_exceptions();
};

TarWriter::TarWriter(const std::string& url, const WriteOptions& options)
    : state_(std::make_unique<State>(url, options)) {}

TarWriter::TarWriter(TarWriter&&) noexcept = default;

TarWriter::~TarWriter() {
  if (state_ && std::uncaught_exceptions() <= state_->exceptions) warn_on_failure([this] { close(); });
}

TarWriter::State& TarWriter::open_state() const {
  if (!state_) throw UsageError("the shard is closed, or was discarded after a failure; start another");
  return *state_;
}

void TarWriter::write(const Sample& sample) {
  State& state = open_state();
  add_or_give_up(state.file, encoded_for_shard(sample, state.options.encoders), [this] { discard(); });
}

Shard TarWriter::close() {
  open_state();
  const std::unique_ptr<State> state = std::move(state_);
  Shard shard = state->file.commit();
  if (state->options.index && SeriesIndex::is_kept_for(shard.url)) {
    const IndexWriter index(index_beside(shard.url), state->options.io);
    const std::vector<Shard> entries{index.store(shard.url, state->file.starts(), shard.bytes)};
    index.commit(entries, true);
  }
  return shard;
}

void TarWriter::discard() { state_.reset(); }

std::uint64_t TarWriter::count() const { return open_state().file.count(); }

std::uint64_t TarWriter::bytes() const { return open_state().file.bytes(); }

struct ShardWriter::State {
  std::uint64_t next_number = 0;
  std::unique_ptr<ShardFile> file;
  std::unique_ptr<SeriesIndex> index;  ///< From the first finished shard until `close`.
  bool has_lost_shard = false;         ///< Then the series is not whole, and stays marked.
  int exceptions = std::uncaught_exceptions();
};

ShardWriter::ShardWriter(std::string pattern, ShardWriterOptions options)
    : pattern_(std::move(pattern)), options_(std::move(options)), state_(std::make_unique<State>()) {
  name(0);  // This refuses a wrong pattern.
  if (options_.max_samples == 0) throw UsageError("a shard must hold at least one sample; raise max_samples");
  state_->next_number = options_.first_shard;
}

ShardWriter::~ShardWriter() {
  warn_on_failure([this] { std::uncaught_exceptions() > state_->exceptions ? discard() : close(); });
}

std::string ShardWriter::name(std::uint64_t number) const { return shard_name(pattern_, number); }

void ShardWriter::write(const Sample& sample) {
  const Sample encoded = encoded_for_shard(sample, options_.write.encoders);
  std::unique_ptr<ShardFile>& file = state_->file;
  if (file && file->bytes() + bytes_in_tar(encoded) > options_.max_bytes) finish_shard();
  if (!file) start_shard();
  add_or_give_up(*file, encoded, [&] {
    file.reset();
    state_->has_lost_shard = true;
  });
  if (file->count() == options_.max_samples) finish_shard();
}

void ShardWriter::start_shard() {
  const bool had_lost_shard = std::exchange(state_->has_lost_shard, true);
  try {
    state_->file =
        std::make_unique<ShardFile>(name(state_->next_number), options_.write, state_->next_number);
  } catch (const NameTaken& error) {
    throw IoError(cat(error.what(), "; writers that share a pattern each need their own first_shard"));
  }
  state_->has_lost_shard = had_lost_shard;
  ++state_->next_number;
}

void ShardWriter::finish_shard() {
  const std::unique_ptr<ShardFile> file = std::move(state_->file);
  const bool had_lost_shard = std::exchange(state_->has_lost_shard, true);
  const std::string first = name(options_.first_shard);
  if (!state_->index && options_.write.index && SeriesIndex::is_kept_for(first)) {
    auto index = std::make_unique<SeriesIndex>(first, options_.write.io);
    index->begin("");
    state_->index = std::move(index);
  }
  const Shard shard = file->commit();
  if (state_->index) state_->index->add(shard.url, file->starts(), shard.bytes.value_or(0));
  state_->has_lost_shard = had_lost_shard;
  if (options_.on_shard) options_.on_shard(shard);
}

void ShardWriter::discard() {
  state_->file.reset();
  if (const auto index = std::move(state_->index)) index->flush();
}

void ShardWriter::close() {
  if (state_->file) finish_shard();
  if (const auto index = std::move(state_->index)) state_->has_lost_shard ? index->flush() : index->finish();
}

}  // namespace wds
