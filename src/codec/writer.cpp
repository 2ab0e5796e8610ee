#include "wds/codec/writer.hpp"

#include "codec/old_shards.hpp"
#include "codec/shard_file.hpp"
#include "format/index/series_index.hpp"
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

void warn_of_missing_close(const std::string& url) {
  warn(cat("the writer that began with ", shown(url),
           " was never closed, so samples may be missing; call close()"));
}

/// Gives the shard its name. What described an earlier shard of that name goes first.
Shard commit_replacing(ShardFile& file, const std::string& url, const WriteOptions& options) {
  if (options.overwrite && SeriesIndex::is_kept_for(url)) remove_sidecars_of(url, !options.index, options.io);
  return file.commit();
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
  State(std::string name, const WriteOptions& given)
      : url(std::move(name)), options(given), file(url, given) {}

  std::string url;
  WriteOptions options;
  ShardFile file;
  int exceptions = std::uncaught_exceptions();
};

TarWriter::TarWriter(const std::string& url, const WriteOptions& options)
    : state_(std::make_unique<State>(url, options)) {}

TarWriter::TarWriter(TarWriter&&) noexcept = default;

TarWriter::~TarWriter() {
  if (state_ && std::uncaught_exceptions() <= state_->exceptions)
    warn_on_failure([this] { warn_of_missing_close(commit(false).url); });
}

TarWriter::State& TarWriter::open_state() const {
  if (!state_) throw UsageError("the shard is closed, or was discarded after a failure; start another");
  return *state_;
}

void TarWriter::write(const Sample& sample) {
  State& state = open_state();
  add_or_give_up(state.file, encoded_for_shard(sample, state.options.encoders), [this] { discard(); });
}

Shard TarWriter::close() { return commit(true); }

Shard TarWriter::commit(bool is_finished) {
  open_state();
  const std::unique_ptr<State> state = std::move(state_);
  std::optional<SeriesIndex> index;
  if (state->options.index && SeriesIndex::is_kept_for(state->url))
    index.emplace(state->url, state->options.io);
  if (index && !is_finished) index->begin("");
  Shard shard = commit_replacing(state->file, state->url, state->options);
  if (index && is_finished) index->finish_with(shard.url, state->file.starts(), shard.bytes.value_or(0));
  if (index && !is_finished) index->add(shard.url, state->file.starts(), shard.bytes.value_or(0));
  return shard;
}

void TarWriter::discard() { state_.reset(); }

std::uint64_t TarWriter::count() const { return open_state().file.count(); }

std::uint64_t TarWriter::bytes() const { return open_state().file.bytes(); }

struct ShardWriter::State {
  std::uint64_t first_number = 0;
  std::uint64_t next_number = 0;
  std::unique_ptr<ShardFile> file;
  std::unique_ptr<SeriesIndex>
      index;  ///< Where the shards' place can hold one, also if none is to be written.
  std::unique_ptr<OldShards> old;
  bool is_marked = false;
  bool is_open = false;         ///< From a `write` until `close` or `discard`.
  bool has_lost_shard = false;  ///< Then the series is not whole, and stays marked.
  int exceptions = std::uncaught_exceptions();
};

ShardWriter::ShardWriter(std::string pattern, ShardWriterOptions options)
    : pattern_(std::move(pattern)), options_(std::move(options)), state_(std::make_unique<State>()) {
  name(0);  // This refuses a wrong pattern.
  if (options_.max_samples == 0) throw UsageError("a shard must hold at least one sample; raise max_samples");
  state_->first_number = state_->next_number = options_.first_shard.value_or(0);
}

ShardWriter::~ShardWriter() {
  warn_on_failure([this] {
    if (state_->is_open && std::uncaught_exceptions() <= state_->exceptions) {
      if (state_->file && state_->file->count() > 0) finish_shard();
      warn_of_missing_close(name(state_->first_number));
    }
    discard();
  });
}

std::string ShardWriter::name(std::uint64_t number) const { return shard_name(pattern_, number); }

void ShardWriter::write(const Sample& sample) {
  const Sample encoded = encoded_for_shard(sample, options_.write.encoders);
  std::unique_ptr<ShardFile>& file = state_->file;
  if (file && file->bytes() + bytes_in_tar(encoded) > options_.max_bytes) finish_shard();
  if (!file) start_shard();
  state_->is_open = true;
  add_or_give_up(*file, encoded, [&] {
    file.reset();
    state_->has_lost_shard = true;
  });
  if (file->count() == options_.max_samples) finish_shard();
}

void ShardWriter::look_at_old_shards() {
  const std::string first = name(state_->first_number);
  if (state_->old || !SeriesIndex::is_kept_for(first) || (!options_.write.index && !options_.write.overwrite))
    return;
  state_->index = std::make_unique<SeriesIndex>(first, options_.write.io);
  state_->old = std::make_unique<OldShards>(pattern_, options_, *state_->index);
}

void ShardWriter::mark() {
  if (!state_->old || !options_.write.index) return;
  if (options_.first_shard)
    state_->index->claim(std::max(state_->next_number, state_->old->end()) - state_->first_number);
  if (!state_->is_marked) state_->index->begin("");
  state_->is_marked = true;
}

void ShardWriter::start_shard() {
  const bool had_lost_shard = std::exchange(state_->has_lost_shard, true);
  look_at_old_shards();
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
  mark();
  const Shard shard = commit_replacing(*file, name(state_->next_number - 1), options_.write);
  if (state_->is_marked) state_->index->add(shard.url, file->starts(), shard.bytes.value_or(0));
  state_->has_lost_shard = had_lost_shard;
  if (options_.on_shard) options_.on_shard(shard);
}

void ShardWriter::discard() {
  state_->file.reset();
  state_->is_open = false;
  state_->has_lost_shard = true;
  if (state_->is_marked) state_->index->flush();
}

void ShardWriter::close() {
  State& state = *state_;
  state.is_open = false;
  if (state.file) finish_shard();
  if (state.has_lost_shard) return discard();
  if (options_.write.overwrite) look_at_old_shards();
  if (!state.old) return;
  const bool leaves_old_shards = state.old->end() > state.next_number;
  if (leaves_old_shards && state.next_number == 0 && !options_.first_shard) {
    throw UsageError(
        shown(name(0)) +
        " and the other old shards stay, since no sample was written to replace them; check the input");
  }
  if (leaves_old_shards) mark();
  state.old->remove_from(state.next_number, *state.index);
  if (options_.first_shard) state.index->claim(state.next_number - state.first_number);
  if (state.is_marked)
    state.index->finish({}, [&](const std::string& url) { return state.old->is_gone(url); });
  state.old->forget();
  state.is_marked = false;
}

}  // namespace wds
