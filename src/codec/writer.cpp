#include "wds/codec/writer.hpp"

#include <algorithm>
#include <array>

#include "format/archive_writer.hpp"
#include "format/index_file.hpp"
#include "format/member_name.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

constexpr std::uint64_t end_marker_bytes = 1024;

std::string compression_by_name(const std::string& url) {
  constexpr std::array<std::pair<std::string_view, const char*>, 11> endings{{{".gz", "gzip"},
                                                                              {".tgz", "gzip"},
                                                                              {".zst", "zstd"},
                                                                              {".tzst", "zstd"},
                                                                              {".xz", "xz"},
                                                                              {".txz", "xz"},
                                                                              {".bz2", "bzip2"},
                                                                              {".tbz", "bzip2"},
                                                                              {".tbz2", "bzip2"},
                                                                              {".lz4", "lz4"},
                                                                              {".lz", "lzip"}}};
  const std::string name = has_siblings(url) ? lower_case(file_name(url)) : "";
  for (const auto& [ending, compression] : endings) {
    if (name.ends_with(ending)) return compression;
  }
  return "none";
}

void check_names(const Sample& sample) {
  const auto refuse = [&](const std::string& cause) {
    throw UsageError(cat("cannot write sample ", quote(sample.key), ": ", cause));
  };
  if (sample.fields.empty()) refuse("it has no fields; give it one");
  for (const Field& field : sample.fields) {
    const std::string member = cat(sample.key, ".", field.name);
    const auto parsed = parse_member_name(member);
    if (field.name != lower_case(field.name) || field.name.find('/') != std::string::npos ||
        field.name == "__bad__") {
      refuse(cat("the field ", quote(field.name),
                 " would not read back; use a name in lower case, with no slash"));
    }
    if (!parsed || parsed->key != sample.key || member.find('\0') != std::string::npos) {
      refuse(
          "the key would not read back; its last part must not be empty or hold a dot, and its first must "
          "not be like __meta__");
    }
  }
}

/// The sample with its fields as bytes, in order of name.
Sample encoded(const Sample& sample, const std::vector<Encoder>& encoders) {
  check_names(sample);
  Sample stored{.key = sample.key};
  try {
    for (const Field& field : sample.fields) stored.fields.set(field.name, encode(field, encoders));
  } catch (const UsageError& error) {
    throw UsageError(cat("cannot write sample ", quote(sample.key), ", ", error.what()));
  }
  std::sort(stored.fields.begin(), stored.fields.end(),
            [](const Field& a, const Field& b) { return a.name < b.name; });
  return stored;
}

/// A destructor's close: nobody can be told of a failure, and a shard cut off by an exception is not whole.
template <class Writer>
void close_unless_unwinding(Writer& writer, int exceptions_at_start) noexcept {
  try {
    if (std::uncaught_exceptions() <= exceptions_at_start) writer.close();
  } catch (const std::exception& error) {
    warn(cat("a shard was not finished: ", error.what()));
  } catch (...) {
    warn("a shard was not finished: a callback threw; call close() to see what");
  }
}

}  // namespace

struct TarWriter::State {
  State(const std::string& target, const WriteOptions& write_options)
      : url(target),
        options(write_options),
        sink(Opener(options.io).create(url, options.overwrite)),
        tar(ArchiveWriter::Format::tar,
            options.compression.empty() ? compression_by_name(url) : options.compression,
            [this](std::string_view bytes) {
              sink->write(bytes);
              stored_bytes += bytes.size();
            }) {}

  std::string url;
  WriteOptions options;
  std::unique_ptr<ByteSink> sink;
  std::uint64_t stored_bytes = 0;
  ArchiveWriter tar;
  SampleStarts starts;
  std::string last_key;
  int exceptions = std::uncaught_exceptions();
};

TarWriter::TarWriter(const std::string& url, const WriteOptions& options)
    : state_(std::make_unique<State>(url, options)) {}

TarWriter::TarWriter(TarWriter&&) noexcept = default;

TarWriter::~TarWriter() {
  if (state_) close_unless_unwinding(*this, state_->exceptions);
}

TarWriter::State& TarWriter::open_state() const {
  if (!state_) throw UsageError("the shard is closed, or was discarded after a failure; start another");
  return *state_;
}

void TarWriter::write(const Sample& sample) {
  State& state = open_state();
  const Sample stored = encoded(sample, state.options.encoders);
  if (sample.key == state.last_key) {
    throw UsageError(cat("cannot write sample ", quote(sample.key),
                         " twice in a row, since the two would read back as one; use distinct keys"));
  }
  state.last_key = sample.key;
  state.starts.push_back({state.tar.offset(), hash_of(sample.key)});
  try {
    for (const Field& field : stored.fields)
      state.tar.add(cat(sample.key, ".", field.name), field.value.bytes().view());
  } catch (...) {
    state_.reset();
    throw;
  }
}

Shard TarWriter::close() {
  open_state();
  const std::unique_ptr<State> state = std::move(state_);
  state->starts.push_back({.offset = state->tar.offset()});
  state->tar.close();
  state->sink->commit();
  if (state->options.index && local_path(state->url)) {
    const IndexWriter index(sibling(state->url, index_name_for(state->url)));
    index.commit({index.store(state->url, state->starts, state->stored_bytes)}, true);
  }
  return {.url = state->url, .count = state->starts.size() - 1, .bytes = state->stored_bytes};
}

void TarWriter::discard() { state_.reset(); }

std::uint64_t TarWriter::count() const { return open_state().starts.size(); }

std::uint64_t TarWriter::bytes() const { return open_state().tar.offset() + end_marker_bytes; }

ShardWriter::ShardWriter(std::string pattern, ShardWriterOptions options)
    : pattern_(std::move(pattern)), options_(std::move(options)), next_shard_(options_.first_shard) {
  name(0);  // refuses a wrong pattern
  if (options_.max_samples == 0) throw UsageError("a shard must hold at least one sample; raise max_samples");
}

ShardWriter::~ShardWriter() { close_unless_unwinding(*this, exceptions_); }

// By hand, since the pattern is the user's text and must never reach printf.
std::string ShardWriter::name(std::uint64_t number) const {
  std::string name;
  int numbers = 0;
  for (std::size_t at = 0; at < pattern_.size(); ++at) {
    const std::size_t end = pattern_.find_first_not_of("0123456789", at + 1);
    if (pattern_[at] == '%' && end < pattern_.size() && pattern_[end] == 'd' && end - at <= 4) {
      const std::string digits = cat(number);
      const std::size_t width = parse_number<std::size_t>(pattern_.substr(at + 1, end - at - 1)).value_or(0);
      name += std::string(width - std::min(width, digits.size()), '0') + digits;
      at = end;
      ++numbers;
    } else {
      name += pattern_[at];
      if (pattern_.compare(at, 2, "%%") == 0) ++at;
    }
  }
  if (numbers != 1) {
    throw UsageError(cat("the pattern ", quote(redacted(pattern_)),
                         " needs one place for the shard's number, as in 'train-%06d.tar'"));
  }
  return name;
}

void ShardWriter::write(const Sample& sample) {
  const Sample stored = encoded(sample, options_.write.encoders);
  if (shard_ && shard_->bytes() + bytes_in_tar(stored) > options_.max_bytes) close();
  if (!shard_) {
    shard_ = std::make_unique<TarWriter>(name(next_shard_), options_.write);
    ++next_shard_;
  }
  shard_->write(stored);
  if (shard_->count() == options_.max_samples) close();
}

void ShardWriter::discard() {
  if (shard_) std::exchange(shard_, nullptr)->discard();
}

void ShardWriter::close() {
  if (!shard_) return;
  const Shard finished = std::exchange(shard_, nullptr)->close();
  if (options_.on_shard) options_.on_shard(finished);
}

}  // namespace wds
