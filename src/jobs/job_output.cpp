#include "jobs/job_output.hpp"

#include <filesystem>

#include "codec/shard_file.hpp"
#include "core/parallel.hpp"
#include "format/shard_reader.hpp"
#include "io/local/atomic_file.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds::jobs {
namespace {

constexpr int job_version = 1;

/// Asking a store is mostly waiting.
void for_each_stored(std::size_t count, const std::string& place,
                     const std::function<void(std::size_t)>& use) {
  parallel_for(count, local_path(place) ? 1 : 16, [&, stop = Interruptible::token()](std::size_t i) {
    const Interruptible interruptible(stop);
    throw_if_stopped(stop);
    use(i);
  });
}

/// How the recorded job differs from this one, with the first part of the way on. It is empty if it does not.
std::string difference_of(const nlohmann::json& record, const nlohmann::json& identity) {
  const auto text = [](const nlohmann::json& of, const char* key) {
    return printable(of.value(key, nlohmann::json()).dump());
  };
  if (text(record, "settings") != text(identity, "settings"))
    return cat("the settings ", text(record, "settings"), ", not ", text(identity, "settings"), "; ");
  // A digest that only one run knows, as after indexing the input, is no difference.
  const nlohmann::json input = record.value("input", nlohmann::json::object());
  for (const auto& [name, digest] : identity["input"].items()) {
    if (input.contains(name) && input[name] != digest)
      return "other shards, another view or other columns as its input; ";
  }
  if (text(record, "version") == text(identity, "version")) return "";
  return cat("another version of your functions; if what it has written is still right, go on with version=",
             text(record, "version"), ". Otherwise ");
}

}  // namespace

JobOutput::JobOutput(Names names, IoOptions io)
    : names_(std::move(names)), io_(std::move(io)), index_(index_beside(names_(0))) {
  const std::string family = index_.substr(0, index_.rfind("index.json"));
  record_ = family + "job.json";
  work_folder_ = family + "job.work/";
}

std::string JobOutput::folder() const { return index_.substr(0, index_.rfind('/') + 1); }

nlohmann::json JobOutput::parse(const std::string& url, const std::string& text) const {
  nlohmann::json parsed = nlohmann::json::parse(text, nullptr, false);
  if (!parsed.is_object() || !parsed.contains("wds_job_version"))
    throw DataError(shown(url) +
                    ": it is damaged, or is no file of a job; delete the output, or write elsewhere");
  if (parsed["wds_job_version"] != job_version) {
    throw DataError(cat(shown(url), ": wds_job_version is ", printable(parsed["wds_job_version"].dump()),
                        ", and this release reads ", job_version, "; upgrade libwds"));
  }
  return parsed;
}

std::optional<nlohmann::json> JobOutput::read_record() const {
  const std::optional<std::string> text = read_stored(record_, io_);
  return text ? std::optional(parse(record_, *text)) : std::nullopt;
}

void JobOutput::warn_of_variables(const nlohmann::json& record, const nlohmann::json& identity) const {
  const nlohmann::json earlier = record.value("variables", nlohmann::json::object());
  std::vector<std::string> changed;
  for (const auto& [name, value] : identity["variables"].items()) {
    if (earlier.contains(name) && earlier[name] != value) changed.push_back(quote(name));
  }
  if (changed.empty()) return;
  warn(cat(shown(record_), ": ", join(changed),
           " had another value when this output was begun, and what was written then stays; if that "
           "changes the results, delete the output and run the job again"));
}

void JobOutput::claim(const nlohmann::json& identity,
                      const std::function<std::vector<std::string>()>& old_shards) {
  std::optional<nlohmann::json> record = read_record();
  if (!record || !difference_of(*record, identity).empty() ||
      record->value("variables", nlohmann::json()) != identity["variables"]) {
    // Another rank writes the record before anything else, so the record is read again after the listing.
    std::vector<std::string> old = old_shards();
    for (const std::string& url : list_stored(work_folder_, io_)) {
      if (!file_name(url).starts_with('.')) old.push_back(url);
    }
    update_stored(record_, io_, [&](const std::optional<std::string>& text) {
      // The record of a job that has written nothing binds nobody.
      if (text && (!old.empty() || !record)) return *text;
      if (!old.empty()) {
        throw IoError(
            shown(old[0]) +
            " exists, and is not of this job; write elsewhere, or delete it and the others like it");
      }
      nlohmann::json fresh = identity;
      fresh["wds_job_version"] = job_version;
      return fresh.dump(1) + "\n";
    });
    record = read_record();
  }
  if (!record) {
    throw IoError(shown(record_) + ": a job must read what it writes; use keys that may read and list there");
  }
  identity_ = identity;
  const std::optional<JobReport> finished = report();
  warn_of_variables(*record, identity);
  if (finished && has_all_shards(finished->shards)) return clean_up(finished->shards);
  mark_unfinished(finished.has_value());
  if (!finished) return;
  record->erase("finished");
  update_stored(record_, io_, [&](const std::optional<std::string>&) { return record->dump(1) + "\n"; });
}

// A rank that starts late must not mark an index that the others have just finished.
void JobOutput::mark_unfinished(bool even_if_listed) const {
  const std::string first = printable(file_name(names_(0)));
  const auto needs_mark = [&](const IndexContent& content) {
    const auto is_first = [&](const Shard& entry) { return file_name(entry.url) == file_name(names_(0)); };
    return !content.notes.unfinished.contains(first) &&
           (even_if_listed || std::ranges::none_of(content.shards, is_first));
  };
  const IndexWriter index(index_, io_);
  if (!needs_mark(index.read())) return;
  index.commit({}, true, [&](IndexContent& content) {
    if (needs_mark(content)) content.notes.unfinished[first] = "";
  });
}

bool JobOutput::has_all_shards(std::uint64_t count) const {
  std::set<std::string> stored;
  for (const std::string& url : list_stored(folder(), io_)) stored.insert(file_name(url));
  for (std::uint64_t number = 0; number < count; ++number) {
    if (!stored.contains(file_name(names_(number)))) return false;
  }
  return stored.contains(file_name(index_));
}

std::optional<JobReport> JobOutput::report() const {
  const std::optional<nlohmann::json> record = read_record();
  if (!record)
    throw IoError(
        shown(record_) +
        ": it is not there; all processes of a job need the same output, on a shared disk or in S3");
  if (const std::string difference = identity_.is_null() ? "" : difference_of(*record, identity_);
      !difference.empty()) {
    throw UsageError(cat(shown(record_), ": this output is of a job with ", difference,
                         "write elsewhere, or delete all of that job's output"));
  }
  if (!record->contains("finished")) return std::nullopt;
  const nlohmann::json& finished = (*record)["finished"];
  return JobReport{index_, finished.at("shards"), finished.at("samples"), finished.at("skipped")};
}

std::set<std::string> JobOutput::work_files() const {
  std::set<std::string> names;
  for (const std::string& url : list_stored(work_folder_, io_)) names.insert(file_name(url));
  return names;
}

// The first process to finish a file keeps it, since later tasks may already count on its content.
void JobOutput::write_work_file(const std::string& name, const std::function<void(ByteSink&)>& write) const
    try {
  std::error_code reported_by_the_write;
  if (local_path(work_folder_)) std::filesystem::create_directories(work_folder_, reported_by_the_write);
  const auto file = Opener(io_).create(work_url(name), false);
  write(*file);
  file->commit();
} catch (const NameTaken&) {
}

void JobOutput::write_entry(std::uint64_t number, const SampleStarts& starts, std::uint64_t bytes,
                            std::uint64_t skipped) const {
  const Shard entry = IndexWriter(index_, io_).store(names_(number), starts, bytes);
  write_work_file(cat(entry_file, number), [&](ByteSink& file) {
    file.write(Record().add(entry.count.value_or(0)).add(bytes).add(entry.offsets_id).add(skipped).bytes());
  });
}

bool JobOutput::adopt_shard(std::uint64_t number) const {
  if (!is_stored(names_(number), io_)) return false;
  Opener opener(io_);
  const Scan scan = scan_shard(opener, names_(number), {});
  if (scan.failure) std::rethrow_exception(scan.failure);
  write_entry(number, scan.starts, scan.bytes.value_or(0), 0);
  return true;
}

void JobOutput::write_shard(std::uint64_t number, const SampleSpool& samples) const try {
  ShardFile file(names_(number), {.io = io_});
  DistinctKeys keys;
  for (std::uint64_t i = 0; i < samples.size(); ++i) {
    throw_if_stopped(Interruptible::token());
    Sample sample = samples.at(i);
    sample.key = keys.add(sample.key);
    file.add(sample);
  }
  const Shard shard = file.commit();
  write_entry(number, file.starts(), shard.bytes.value_or(0), samples.skipped);
} catch (const NameTaken&) {
  adopt_shard(number);
}

void JobOutput::finish(std::uint64_t shards, std::uint64_t skipped) const {
  std::vector<Shard> entries(shards);
  std::atomic<std::uint64_t> samples = 0;
  std::atomic<std::uint64_t> all_skipped = skipped;
  for_each_stored(shards, index_, [&](std::size_t number) {
    Record entry(read_stored(work_url(cat(entry_file, number)), io_).value_or(""));
    entries[number] = {.url = names_(number),
                       .count = entry.take_number(),
                       .bytes = entry.take_number(),
                       .offsets_id = entry.take_number()};
    samples += entries[number].count.value_or(0);
    all_skipped += entry.take_number();
  });
  const IndexWriter index(index_, io_);
  index.commit(entries, true, [&](IndexContent& content) {
    content.notes.unfinished.erase(printable(file_name(names_(0))));
  });
  index.remove_leftovers(entries);
  update_stored(record_, io_, [&](const std::optional<std::string>& text) {
    nlohmann::json record = parse(record_, text.value_or(""));
    record["finished"] = {{"shards", shards}, {"samples", samples.load()}, {"skipped", all_skipped.load()}};
    return record.dump(1) + "\n";
  });
  clean_up(shards);
}

void JobOutput::clean_up(std::uint64_t shards) const {
  if (std::error_code stays; local_path(work_folder_)) {
    std::filesystem::remove_all(work_folder_, stays);
    return;
  }
  const std::vector<std::string> files = list_stored(work_folder_, io_);
  for_each_stored(files.size(), work_folder_, [&](std::size_t i) { remove_stored(files[i], io_); });
  std::set<std::string> urls;
  for (std::uint64_t number = 0; number < shards; ++number) urls.insert(names_(number));
  abort_uploads(folder(), io_,
                [&](const std::string& url) { return url.starts_with(work_folder_) || urls.contains(url); });
}

}  // namespace wds::jobs
