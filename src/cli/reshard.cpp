#include <fcntl.h>

#include <algorithm>
#include <unordered_map>

#include "cli/even_shards.hpp"
#include "format/archive_writer.hpp"
#include "format/catalog.hpp"
#include "format/sample_parser.hpp"
#include "io/descriptor.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

/// A nameless file of numbers and strings, which vanishes with the process.
class Spool {
 public:
  explicit Spool(const std::string& folder) : folder_(folder) {
    std::string name = folder + "/.wds-spool-XXXXXX";
    file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!file_ || ::unlink(name.c_str()) != 0) fail();
  }

  std::uint64_t size() const { return written_ + pending_.size(); }
  void put(std::uint64_t number) { pending_.append(reinterpret_cast<const char*>(&number), sizeof number); }

  void put(std::string_view text) {
    put(text.size());
    pending_ += text;
    if (pending_.size() > std::size_t{1} << 20U) flush();
  }

  void flush() {
    for (std::string_view rest = pending_; !rest.empty();)
      rest.remove_prefix(checked(::write(file_.get(), rest.data(), rest.size())));
    written_ += std::exchange(pending_, {}).size();
  }

  std::uint64_t number(std::uint64_t& at) const {
    std::uint64_t number = 0;
    read(at, std::as_writable_bytes(std::span(&number, 1)));
    return number;
  }

  Bytes text(std::uint64_t& at) const {
    Bytes bytes = Bytes::allocate(number(at));
    read(at, bytes.span());
    return bytes;
  }

 private:
  void read(std::uint64_t& at, std::span<std::byte> out) const {
    while (!out.empty()) {
      const std::size_t got = checked(::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(at)));
      out = out.subspan(got);
      at += got;
    }
  }

  std::size_t checked(ssize_t result) const {
    if (result <= 0) fail();
    return static_cast<std::size_t>(result);
  }

  [[noreturn]] void fail() const {
    throw IoError(cat(printable(folder_), ": cannot keep a temporary copy of the data here: ",
                      error_text(errno), "; name another folder with --temp-dir"));
  }

  std::string folder_;
  Descriptor file_;
  std::string pending_;
  std::uint64_t written_ = 0;
};

/// All samples of the input, on disk and by number. Memory holds only the keys of the shard being read.
class SampleStore {
 public:
  explicit SampleStore(const std::string& folder) : pieces_(folder), table_(folder) {}

  /// Joins the piece to an earlier one of this shard with the same key and other fields.
  void add(const Sample& piece) {
    const auto [latest, fresh] = by_key_.try_emplace(piece.key, open_.size());
    const auto overlaps = [&](const std::string& name) { return piece.fields.contains(name); };
    if (!fresh &&
        std::any_of(open_[latest->second].fields.begin(), open_[latest->second].fields.end(), overlaps))
      latest->second = open_.size();
    if (latest->second == open_.size()) open_.emplace_back();
    Open& sample = open_[latest->second];
    pieces_.put(std::exchange(sample.last_piece, pieces_.size()));
    pieces_.put(piece.key);
    pieces_.put(piece.fields.size());
    for (const Field& field : piece.fields) {
      pieces_.put(sample.fields.emplace_back(field.name));
      pieces_.put(field.value.bytes().view());
    }
    sample.bytes += bytes_in_tar(piece);
  }

  void end_shard() {
    for (const Open& sample : std::exchange(open_, {})) {
      table_.put(sample.last_piece);
      inventory.add(sample.bytes);
    }
    by_key_.clear();
    pieces_.flush();
    table_.flush();
  }

  Sample at(std::uint64_t index) const {
    Sample sample;
    index *= sizeof index;
    for (std::uint64_t piece = table_.number(index); piece != none;) {
      std::uint64_t at = piece;
      piece = pieces_.number(at);
      sample.key = pieces_.text(at).view();
      for (std::uint64_t left = pieces_.number(at); left > 0; --left) {
        const std::string name(pieces_.text(at).view());
        sample.fields.set(name, pieces_.text(at));
      }
    }
    return sample;
  }

  Inventory inventory;

 private:
  static constexpr std::uint64_t none = UINT64_MAX;
  struct Open {
    std::uint64_t last_piece = none;  // each piece names the one before it
    std::uint64_t bytes = 0;
    std::vector<std::string> fields;
  };

  Spool pieces_;
  Spool table_;
  std::vector<Open> open_;
  std::unordered_map<std::string, std::size_t> by_key_;
};

void copy_shard(const Shard& shard, const ReshardFlags& flags, SampleStore& store) {
  Opener opener(flags.source.io);
  SampleParser parser(opener, shard.url, {.allow_missing_end_marker = flags.source.allow_missing_end_marker});
  while (true) {
    std::optional<Sample> piece;
    try {
      piece = parser.next();
    } catch (const UsageError&) {
      throw;
    } catch (const ResourceError&) {
      throw;
    } catch (const Error& error) {
      if (flags.on_error == OnError::fail) throw;
      const bool only_sample = dynamic_cast<const BadSample*>(&error) != nullptr;
      warn(cat(only_sample ? "skipping a sample: " : "skipping the rest of a shard: ", error.what()));
      if (only_sample) continue;
    }
    if (!piece) return store.end_shard();
    store.add(*piece);
  }
}

}  // namespace

int reshard(const ReshardFlags& flags) {
  const ShardList shards = list_shards(flags.source.shards(), flags.source.io);
  OutputFlags output = flags.output;
  output.writer.write.io = flags.source.io;
  std::vector<std::string> inputs;
  for (const Shard& shard : shards) inputs.push_back(shard.url);
  prepare_output(output, inputs);
  const auto first = local_path(ShardWriter(output.pattern).name(0));
  SampleStore store(!flags.temp_folder.empty() ? flags.temp_folder
                    : first                    ? std::filesystem::absolute(*first).parent_path().string()
                                               : std::filesystem::temp_directory_path().string());
  {
    Progress progress("reading", shards.size());
    for (const Shard& shard : shards) {
      copy_shard(shard, flags, store);
      progress.advance();
    }
  }
  write_even_shards(
      store.inventory, [&](std::uint64_t i) { return store.at(i); }, output);
  return 0;
}

}  // namespace wds::cli
