#include <algorithm>
#include <filesystem>
#include <unordered_map>

#include "cli/pack/classes.hpp"
#include "cli/pack/output.hpp"
#include "core/parallel.hpp"
#include "format/catalog/catalog.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/joined_reader.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

/// The samples of one input shard. It joins a piece to an earlier one with the same key and other fields.
class JoinedPieces {
 public:
  explicit JoinedPieces(SampleStore& store) : store_(store) {}

  void add(const Sample& piece) {
    const auto [place, is_new] = latest_.try_emplace(piece.key);
    Latest& latest = place->second;
    const auto overlaps = [&](const std::string& name) { return piece.fields.contains(name); };
    if (is_new || std::ranges::any_of(latest.fields, overlaps)) {
      latest = {samples.size()};
      samples.emplace_back();
    }
    std::vector<StoredField> fields;
    for (const Field& field : piece.fields)
      fields.push_back({latest.fields.emplace_back(field.name), std::string(field.value.bytes().view())});
    store_.add_piece(samples[latest.number], piece.key, fields);
  }

  std::vector<SampleStore::Entry> samples;

 private:
  struct Latest {
    std::size_t number = 0;
    std::vector<std::string> fields{};
  };

  SampleStore& store_;
  std::unordered_map<std::string, Latest> latest_;
};

std::vector<SampleStore::Entry> copy_shard(const Shard& shard, const ReshardFlags& flags,
                                           SampleStore& store) {
  JoinedPieces joined(store);
  Opener opener(flags.source.io);
  const ReadOptions options{.allow_missing_end_marker = flags.source.allow_missing_end_marker};
  SampleParser parser(opener, shard.url, options);
  const ViewPart* view = view_of(shard);
  JoinedReader of_view(opener, view != nullptr ? pass_of(shard) : shard, options, false, flags.output.seed);
  std::uint64_t number = 0;
  DistinctKeys keys;
  while (true) {
    std::optional<Sample> piece;
    try {
      if (view == nullptr) {
        piece = parser.next();
      } else if (number < view->length) {
        piece = of_view.read(number++, ShardReader::Access::sequential);
        piece->key = keys.add(piece->key);
      }
      for (const UnnumberedSample& passed : parser.take_unnumbered()) {
        if (passed.is_link && flags.on_error == OnError::fail) throw BadSample(passed.message);
        warn("skipping a sample: " + passed.message);
      }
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
    if (!piece) return std::move(joined.samples);
    joined.add(*piece);
  }
}

/// Standard input and commands may read a file that the output would replace.
void refuse_hidden_input(const std::string& url, Output& output) {
  std::vector<std::string> words{"/proc/self/fd/0"};
  if (url != "-") {
    std::string command = url.substr(url.find(':') + 1);
    std::ranges::replace_if(
        command,
        [](char letter) { return std::string_view("'\"<|;").find(letter) != std::string_view::npos; }, ' ');
    const auto parts = split(command, ' ');
    words.assign(parts.begin(), parts.end());
  }
  for (const std::string& word : words) {
    std::error_code no_path;
    if (is_in_store(word) || std::filesystem::is_regular_file(word, no_path)) output.accept_input(word);
  }
}

}  // namespace

int reshard(const ReshardFlags& flags) {
  OutputFlags output_flags = flags.output;
  output_flags.writer.write.io = flags.source.io;
  output_flags.prepare.on_error = flags.on_error;
  output_flags.threads = flags.source.threads;
  ShardList shards = list_shards(flags.source.shards(), flags.source.io);
  if (std::ranges::any_of(shards, view_of)) {
    shards = describe_shards(flags.source.shards(),
                             {.read = {.allow_missing_end_marker = flags.source.allow_missing_end_marker},
                              .tolerant = flags.on_error == OnError::skip},
                             flags.source.io);
  }
  Output output(output_flags);
  for (const Shard& shard : shards) {
    if (!has_siblings(shard.url)) refuse_hidden_input(shard.url, output);
    if (shard.sidecar && !output.accept_input(shard.sidecar->url))
      throw UsageError("the input is the index of the unfinished output; write to another folder");
  }
  std::erase_if(shards, [&](const Shard& shard) { return !output.accept_input(shard.url); });
  const NotesByIndex inputs = notes_beside(
      shards, [](const Shard& /*shard*/) { return true; }, flags.source.io);
  Output::Description description;
  for (const auto& [url, notes] : inputs) {
    require_finished(flags.source.shards(), {{url, output.without_own_mark(url, notes)}});
    description.optional_fields.insert(notes.optional_fields.begin(), notes.optional_fields.end());
  }
  description.classes = classes_of(inputs, flags.source.io);
  // Where the input has the output's index, the list is already in its place.
  const auto shares_list = [&](const auto& input) { return output.is_own_sidecar(place_of(input.first)); };
  if (std::ranges::any_of(inputs, shares_list)) description.classes.clear();

  SampleStore store(output.temp_folder());
  {
    Progress progress("reading", shards.size());
    std::mutex mutex;
    parallel_for(shards.size(), flags.source.threads != 0 ? flags.source.threads : usable_cpus(),
                 [&](std::size_t i) {
                   store.add_part(i, copy_shard(shards[i], flags, store));
                   const std::scoped_lock lock(mutex);
                   progress.advance();
                 });
  }
  store.seal();
  output.write(store, description);
  return 0;
}

}  // namespace wds::cli
