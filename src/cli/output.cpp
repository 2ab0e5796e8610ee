#include "cli/output.hpp"

#include <algorithm>
#include <filesystem>
#include <nlohmann/json.hpp>

#include "cli/even_shards.hpp"
#include "cli/prepare.hpp"
#include "cli/report.hpp"
#include "codec/shard_file.hpp"
#include "core/parallel.hpp"
#include "format/shard_reader.hpp"
#include "io/atomic_file.hpp"
#include "io/stored_files.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

/// One spelling for each place that a shard can be written to. A link in the last component is not
/// followed, since writing replaces the link itself.
std::string place_of(const std::string& url) {
  const auto path = local_path(url);
  if (!path) return redacted(url);
  const std::filesystem::path absolute = std::filesystem::absolute(*path);
  return std::filesystem::weakly_canonical(absolute.parent_path()) / absolute.filename();
}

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
      temp_folder_(flags_.temp_folder) {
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
  classes_url_ = family + "classes.json";
  sidecars_ = {place_of(index), place_of(classes_url_), place_of(family + "index.offsets")};
  // Two numbers that share no digit show where the number stands in a place.
  const std::string ones = place_of(name(1'111'111'111'111'111'111));
  const std::string twos = place_of(name(2'222'222'222'222'222'222));
  before_number_.assign(ones.begin(), std::ranges::mismatch(ones, twos).in1);
  after_number_.assign(std::mismatch(ones.rbegin(), ones.rend(), twos.rbegin()).first.base(), ones.end());

  index_.emplace(first, io_);
  interrupted_run_ = index_->unfinished_run(index_->read());
  if (!interrupted_run_ && !flags_.writer.write.overwrite && is_stored(first, io_)) refuse_existing(first);
  std::error_code reported_by_the_write;
  if (path) std::filesystem::create_directories(folder, reported_by_the_write);
}

std::string Output::name(std::uint64_t number) const { return shard_name(flags_.pattern, number); }

bool Output::is_own_shard(const std::string& place) const {
  const std::size_t fixed = before_number_.size() + after_number_.size();
  if (place.size() <= fixed || !place.starts_with(before_number_) || !place.ends_with(after_number_))
    return false;
  const auto number = parse_number<std::uint64_t>(place.substr(before_number_.size(), place.size() - fixed));
  return number && place_of(name(*number)) == place;
}

bool Output::is_own_sidecar(const std::string& place) const {
  return std::ranges::any_of(
      sidecars_, [&](const std::string& own) { return place == own || place.starts_with(own + "/"); });
}

bool Output::accept_input(const std::string& input, bool may_be_link) {
  const bool has_own_ending = input.ends_with(last_component(after_number_)) ||
                              input.ends_with("index.json") || input.ends_with("classes.json") ||
                              input.find("index.offsets/") != std::string::npos;
  if (!index_ || (!may_be_link && !has_own_ending)) return true;
  const std::string place = place_of(input);
  const std::string target = local_path(input) ? std::filesystem::weakly_canonical(place).string() : place;
  const bool is_shard = is_own_shard(place) || is_own_shard(target);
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
  const std::size_t new_count = std::exchange(count, std::max(count, interrupted_shards()));
  const std::vector<char> stored = stored_shards(count);
  if (!passed_over_.empty()) refuse_replacing(passed_over_);
  if (!flags_.writer.write.overwrite) {
    if (const auto first = std::ranges::find(stored, 1); first != stored.end())
      refuse_existing(name(first - stored.begin()));
    if (has_classes && is_stored(classes_url_, io_)) refuse_existing(classes_url_);
  }
  std::set<std::string, std::less<>> own;
  for (std::size_t i = 0; i < count; ++i) own.insert(file_name(name(i)));
  const auto is_outdated = [&](const Shard& entry) {
    return own.contains(file_name(entry.url)) && is_own_shard(place_of(entry.url));
  };
  if (std::ranges::count(stored, 1) > 0) index_->begin(cat("none/", count));  // No run may trust these.
  parallel_for(count, threads_, [&](std::size_t i) {
    if (stored[i] != 0) remove_stored(name(i), io_);
  });
  index_->begin(run, is_outdated);
  return std::vector<std::optional<Shard>>(new_count);
}

std::vector<std::optional<Shard>> Output::go_on(const std::vector<char>& stored) {
  std::map<std::string, Shard> listed;
  for (const Shard& entry : index_->read().shards) listed[place_of(entry.url)] = entry;
  std::vector<std::optional<Shard>> whole(stored.size());
  parallel_for(stored.size(), threads_, [&](std::size_t i) {
    const std::string url = name(i);
    const auto path = local_path(url);
    const auto entry = listed.find(place_of(url));
    if (stored[i] == 0) {
      if (!path) abort_uploads(url, io_);
    } else if (entry != listed.end() && path && std::filesystem::file_size(*path) != entry->second.bytes) {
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
  return index == index_beside(name(1)) ? index : cat(before_number_, "*", after_number_);
}

void Output::write(const SampleStore& store, const Description& description) {
  if (!flags_.prepare.is_asked_for()) return write_shards(store, description);
  SampleStore prepared(temp_folder_);  // The shards are planned by the sizes that the files then have.
  prepare_jpegs(store, flags_.prepare, threads_, prepared);
  write_shards(prepared, description);
}

void Output::write_shards(const SampleStore& store, const Description& description) {
  const EvenShards plan(store, flags_);
  const ShardWriterOptions& options = flags_.writer;
  const std::string run =
      cat(hex(hash_of(cat(plan.digest(), file_name(name(0)), " ", options.write.compression))), "/",
          plan.count());
  std::vector<std::optional<Shard>> shards = start(run, plan.count(), !description.classes.empty());
  if (interrupted_run_ && local_path(name(0))) {  // Their room may be needed, after a full disk.
    std::set<std::string> names{file_name(classes_url_)};
    for (std::size_t i = 0; i < std::max(shards.size(), interrupted_shards()); ++i)
      names.insert(file_name(name(i)));
    remove_abandoned_parts(std::filesystem::path(*local_path(name(0))).parent_path(), names);
  }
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
  if (index_ && is_stored(name(shards.size()), io_)) {
    warn(shown(name(shards.size())) +
         " and any later shards are left from before; delete them and run 'wds index', or they will be read "
         "too");
  } else if (const std::size_t listed = index_ ? index_->read().shards.size() : 0; listed > shards.size()) {
    warn(cat(shown(index_beside(name(0))), " also lists other shards with such names, ",
             listed - shards.size(),
             " in all; unless they belong to this dataset, move them away and run 'wds index'"));
  }
}

}  // namespace wds::cli
