#include "cli/pack/output.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/pack/classes.hpp"
#include "cli/pack/even_shards.hpp"
#include "cli/pack/prepare.hpp"
#include "cli/pack/report.hpp"
#include "codec/shard_file.hpp"
#include "core/parallel.hpp"
#include "format/shard_reader.hpp"
#include "io/local/atomic_file.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

std::string_view last_component(std::string_view place) { return place.substr(place.rfind('/') + 1); }

[[noreturn]] void refuse_replacing(const std::string& input) {
  throw UsageError(shown(input) +
                   " is an input, and the output has that name too, so an interrupted run would lose data; "
                   "write to another folder or name, and delete the input afterwards");
}

}  // namespace

Output::Output(OutputFlags flags)
    : flags_(std::move(flags)),
      io_(flags_.writer.write.io),
      threads_(flags_.threads != 0 ? flags_.threads : usable_cpus()),
      temp_folder_(flags_.temp_folder),
      series_(flags_.pattern, io_) {
  check_flags(flags_.prepare);
  const std::string first = ShardWriter(flags_.pattern, flags_.writer).name(0);  // This checks the flags.
  const std::string& compression = flags_.writer.write.compression;
  const ArchiveWriter refuses_unknown(ArchiveWriter::Format::tar, compression.empty() ? "none" : compression,
                                      {});
  const auto path = local_path(first);
  const std::filesystem::path folder =
      path ? std::filesystem::absolute(*path).parent_path() : std::filesystem::temp_directory_path();
  if (temp_folder_.empty()) temp_folder_ = folder;
  if (!SeriesIndex::is_kept_for(first)) {
    if (has_siblings(first)) Opener(io_).create(first, false);  // This says which schemes can be written.
    return;
  }
  const std::string index = index_beside(first);
  const std::string family = index.substr(0, index.rfind("index.json"));
  classes_url_ = classes_beside(index);
  sidecars_ = {place_of(index), place_of(classes_url_), place_of(family + "index.offsets")};
  index_.emplace(first, io_);
  const IndexContent content = index_->read();
  interrupted_run_ = index_->unfinished_run(content);
  const std::vector<std::string> neighbours = series_.neighbours(content);
  series_.refuse_lookalikes(neighbours);
  old_shards_ = series_.stored(neighbours, 0);
  if (!interrupted_run_ && !flags_.writer.write.overwrite && !old_shards_.empty())
    refuse_existing(name(*old_shards_.begin()));
  std::error_code reported_by_the_write;
  if (path) std::filesystem::create_directories(folder, reported_by_the_write);
}

std::string Output::name(std::uint64_t number) const { return shard_name(flags_.pattern, number); }

IndexNotes Output::without_own_mark(const std::string& index, IndexNotes notes) const {
  if (is_own_sidecar(place_of(index))) notes.unfinished.erase(printable(file_name(name(0))));
  return notes;
}

bool Output::is_own_sidecar(const std::string& place) const {
  return std::ranges::any_of(
      sidecars_, [&](const std::string& own) { return place == own || place.starts_with(own + "/"); });
}

bool Output::accept_input(const std::string& input, bool may_be_link) {
  const bool has_own_ending = input.ends_with(last_component(series_.after_number())) ||
                              input.ends_with("index.json") || input.ends_with("classes.json") ||
                              input.find("index.offsets/") != std::string::npos;
  if (!index_ || (!may_be_link && !has_own_ending)) return true;
  const std::string place = place_of(input);
  const std::string target = local_path(input) ? std::filesystem::weakly_canonical(place).string() : place;
  const bool is_shard = series_.number_of(place) || series_.number_of(target);
  const bool is_sidecar = is_own_sidecar(place) || is_own_sidecar(target);
  if (!is_shard && !is_sidecar) return true;
  if (interrupted_run_) {
    if (is_shard || place == place_of(classes_url_)) passed_over_ = input;
    return false;
  }
  if (is_sidecar || flags_.writer.write.overwrite) refuse_replacing(input);
  return true;
}

void Output::refuse_existing(const std::string& url) const {
  throw IoError(shown(url) + (interrupted_run_
                                  ? " is from an unfinished run whose flags or input were different; "
                                    "repeat that run, or add --overwrite to start afresh"
                                  : " exists; choose another pattern, or add --overwrite"));
}

// A run's name ends in the number of its shards.
std::size_t Output::interrupted_shards() const {
  const std::string run = interrupted_run_.value_or("");
  return std::min<std::size_t>(parse_number<std::size_t>(run.substr(run.find('/') + 1)).value_or(0),
                               Limits().shards);
}

std::vector<char> Output::stored_shards(std::size_t count) const {
  std::vector<char> stored(count);
  parallel_for(count, local_path(name(0)) ? 1 : 16,
               [&](std::size_t i) { stored[i] = is_stored(name(i), io_) ? 1 : 0; });
  return stored;
}

// Once the index names this run, every shard that exists is one of its own, so a later process can trust
// them.
std::vector<std::optional<Shard>> Output::start(const std::string& run, std::size_t count, bool has_classes) {
  if (!index_) return std::vector<std::optional<Shard>>(count);
  if (interrupted_run_ == run) return go_on(stored_shards(count));
  const std::vector<char> stored = stored_shards(std::max(count, interrupted_shards()));
  for (std::size_t i = 0; i < stored.size(); ++i) {
    if (stored[i] != 0) old_shards_.insert(i);
  }
  if (!passed_over_.empty()) refuse_replacing(passed_over_);
  if (!flags_.writer.write.overwrite) {
    if (!old_shards_.empty()) refuse_existing(name(*old_shards_.begin()));
    if (has_classes && is_stored(classes_url_, io_)) refuse_existing(classes_url_);
  }
  const std::vector<std::uint64_t> old(old_shards_.rbegin(), old_shards_.rend());
  if (!old.empty()) index_->begin(cat("none/", stored.size()));  // No run may trust these.
  parallel_for(old.size(), threads_, [&](std::size_t i) { series_.remove(old[i]); });
  const auto is_outdated = [&](const std::string& url) {
    const auto number = series_.number_of(url);
    return number && (*number < stored.size() || old_shards_.contains(*number) || !is_stored(url, io_));
  };
  // Another series that shares the index shares the classes too.
  if (flags_.writer.write.overwrite && (interrupted_run_ || !old.empty()) && is_stored(classes_url_, io_) &&
      std::ranges::all_of(index_->read().shards, is_outdated, &Shard::url))
    remove_stored(classes_url_, io_);
  if (interrupted_run_) remove_parts(stored);
  index_->begin(run, is_outdated);
  return std::vector<std::optional<Shard>>(count);
}

// Their room may be needed, after a full disk.
void Output::remove_parts(const std::vector<char>& stored) const {
  const auto path = local_path(classes_url_);
  std::set<std::uint64_t> numbers;
  for (std::size_t i = 0; i < stored.size(); ++i) {
    if (path || stored[i] == 0) numbers.insert(i);
  }
  series_.remove_parts(numbers);
  if (path) remove_abandoned_parts(std::filesystem::path(*path).parent_path(), {file_name(classes_url_)});
}

std::vector<std::optional<Shard>> Output::go_on(const std::vector<char>& stored) {
  remove_parts(stored);
  index_->begin(interrupted_run_.value_or(""));
  std::map<std::string, Shard> listed;
  for (const Shard& entry : index_->read().shards) listed[place_of(entry.url)] = entry;
  std::vector<std::optional<Shard>> whole(stored.size());
  parallel_for(stored.size(), threads_, [&](std::size_t i) {
    const std::string url = name(i);
    const auto path = local_path(url);
    const auto entry = listed.find(place_of(url));
    if (stored[i] == 0) return;
    if (entry != listed.end() && path && std::filesystem::file_size(*path) != entry->second.bytes) {
      remove_stored(url, io_);  // Something has changed it since, so it is written again.
    } else if (entry != listed.end()) {
      whole[i] = Shard{url, entry->second.count, entry->second.bytes};
    } else {
      Opener opener(io_);
      const Scan scan = scan_shard(opener, url, {});
      if (scan.failure) std::rethrow_exception(scan.failure);
      index_->add(url, scan.starts, scan.bytes.value_or(0));
      whole[i] = Shard{url, scan.starts.size() - 1, scan.bytes};
    }
  });
  const auto kept =
      std::ranges::count_if(whole, [](const std::optional<Shard>& shard) { return shard.has_value(); });
  warn(cat("going on with an interrupted run: ", kept, " of ", stored.size(), " shards are already written"));
  return whole;
}

void Output::write_classes(const std::vector<std::string>& classes) const {
  const nlohmann::json names(classes);
  constexpr auto replace = nlohmann::json::error_handler_t::replace;
  if (!index_)
    return print("the classes, in the order of their numbers: " + names.dump(-1, ' ', true, replace));
  const auto file = Opener(io_).create(classes_url_, true);
  file->write(names.dump(1, ' ', false, replace) + "\n");
  file->commit();
  std::vector<std::string> first;
  for (std::size_t i = 0; i < std::min<std::size_t>(classes.size(), 5); ++i)
    first.push_back(cat(i, " is ", quote(classes[i])));
  print(cat(shown(classes_url_), ": ", classes.size(), " classes; ", join(first),
            first.size() < classes.size() ? ", ..." : ""));
}

std::string Output::spec() const {
  if (!index_) return {};
  const std::string index = index_beside(name(0));
  return index == index_beside(name(1)) ? index : cat(series_.before_number(), "*", series_.after_number());
}

void Output::write(const SampleStore& store, const Description& description) {
  if (!flags_.prepare.is_asked_for()) return write_shards(store, description);
  SampleStore prepared(temp_folder_);  // The shards are planned by the sizes that the files then have.
  prepare_jpegs(store, flags_.prepare, threads_, prepared);
  Description renamed = description;
  renamed.optional_fields.clear();
  const std::set<std::string> partial = optional_fields(prepared.totals());
  for (const std::string& field : description.optional_fields) {
    const std::string new_name = prepared_name(field, flags_.prepare);
    if (new_name == field || partial.contains(new_name)) renamed.optional_fields.insert(new_name);
  }
  write_shards(prepared, renamed);
}

void Output::write_shards(const SampleStore& store, const Description& description) {
  const EvenShards plan(store, flags_);
  const ShardWriterOptions& options = flags_.writer;
  const std::string run =
      cat(hex(hash_of(cat(plan.digest(), file_name(name(0)), " ", options.write.compression))), "/",
          plan.count());
  std::vector<std::optional<Shard>> shards = start(run, plan.count(), !description.classes.empty());
  if (!description.classes.empty()) write_classes(description.classes);

  std::vector<std::size_t> missing;
  std::uint64_t done = 0;
  for (std::size_t i = 0; i < shards.size(); ++i) {
    if (!shards[i]) missing.push_back(i);
    if (shards[i]) done += shards[i]->count.value_or(0);
  }
  {
    Progress progress("writing", store.totals().samples, done);
    std::mutex mutex;
    // Commands run one at a time unless the user asks for more, since they may all write to one place.
    const std::size_t at_once =
        std::clamp<std::size_t>(missing.size(), 1, index_ || flags_.threads != 0 ? threads_ : 1);
    parallel_for(missing.size(), at_once, [&](std::size_t turn) {
      const std::size_t number = missing[turn];
      ShardFile file(name(number), options.write, number);
      plan.fill(number, file, threads_ / at_once, [&](std::uint64_t samples) {
        const std::scoped_lock lock(mutex);
        progress.advance(samples);
      });
      const Shard shard = file.commit();
      if (index_) index_->add(shard.url, file.starts(), shard.bytes.value_or(0));
      shards[number] = shard;
    });
  }
  if (index_) index_->finish(description.optional_fields);

  for (const std::optional<Shard>& shard : shards) {
    print(cat(shown(shard->url), ": ", shard->count.value_or(0), " samples, ",
              readable_bytes(static_cast<double>(shard->bytes.value_or(0)))));
  }
  print_fields_and_usage(store.totals(), description.json_members, spec());
}

}  // namespace wds::cli
