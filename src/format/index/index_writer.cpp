#include <algorithm>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "format/index/list_file.hpp"
#include "io/local/atomic_file.hpp"
#include "io/stores/stored_files.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

namespace fs = std::filesystem;

namespace {

/// The parameters of a shard's query that tell it from its namesakes and whose values are numbers of up to
/// nine digits, as in "?id=7". What all of them share may be a credential.
std::string numbers_that_differ(const std::string& url, const std::map<std::string, std::size_t>& uses,
                                std::size_t namesakes) {
  std::string kept;
  for (const std::string& parameter : query_parameters(url)) {
    const std::string value = parameter.substr(parameter.find('=') + 1);
    if (uses.at(parameter) < namesakes && value.size() <= 9 && parse_number<unsigned>(value))
      kept += cat(kept.empty() ? "?" : "&", parameter);
  }
  return kept;
}

/// An index holds no query, since that may be a credential. But shards that differ only there keep its
/// numbers.
void tell_apart_by_query(std::vector<std::pair<std::string, Shard>>& listed) {
  std::map<std::string, std::set<std::string>> urls;
  std::map<std::string, std::map<std::string, std::size_t>> uses;
  for (const auto& [reference, entry] : listed) {
    if (local_path(entry.url) || !urls[reference].insert(entry.url).second) continue;
    for (const std::string& parameter : query_parameters(entry.url)) ++uses[reference][parameter];
  }
  std::map<std::string, std::string> owners;
  for (auto& [reference, entry] : listed) {
    if (urls[reference].size() <= 1) continue;
    reference += numbers_that_differ(entry.url, uses[reference], urls[reference].size());
    if (owners.emplace(reference, entry.url).first->second != entry.url) {
      throw UsageError(
          shown(entry.url) +
          ": several shards differ only in a query, which may hold credentials and so stays out of an "
          "index; give each its own path or a number such as ?id=7, or pass the counts as a list of Shard");
    }
  }
}

std::string json_text(const std::string& name) {
  try {
    return nlohmann::json(name).dump();
  } catch (const nlohmann::json::exception&) {
    throw UsageError(
        cat("an index cannot hold the name ", quote(name), ", which is not UTF-8; rename the file"));
  }
}

std::string line_of_notes(const char* key, const nlohmann::json& value) {
  const std::string text = value.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
  return value.empty() ? "" : cat("  \"", key, "\": ", text, ",\n");
}

}  // namespace

IndexWriter::IndexWriter(const std::string& url, IoOptions io)
    : url_(scheme_of(url) == "s3" ? url : fs::absolute(url).lexically_normal().string()),
      offsets_folder_(url_.substr(0, url_.rfind('.')) + ".offsets"),
      io_(std::move(io)) {}

IndexContent IndexWriter::parse(const std::optional<std::string>& text) const {
  IndexContent content;
  Opener opener(io_);
  if (text) content.notes = parse_index(opener, url_, *text, content.shards);
  return content;
}

IndexContent IndexWriter::read() const { return parse(read_stored(url_, io_)); }

std::string IndexWriter::offsets_url(std::uint64_t id) const {
  return cat(offsets_folder_, "/", offsets_file_name(id));
}

// The file is named by its content, so a reader of the old index never finds new offsets under an old name.
Shard IndexWriter::store(const std::string& url, const SampleStarts& starts,
                         std::optional<std::uint64_t> bytes) const {
  const std::string content = encode_offsets(starts);
  const std::uint64_t id = digest_of(starts);
  std::error_code reported_by_the_write;
  if (local_path(url_)) fs::create_directories(offsets_folder_, reported_by_the_write);
  const auto file = Opener(io_).create(offsets_url(id), true);
  file->write(content);
  file->commit();
  return {.url = url, .count = starts.size() - 1, .bytes = bytes, .offsets_id = id};
}

std::string IndexWriter::text_of(const Listed& listed, const IndexNotes& notes) const {
  std::vector<std::string> lines;
  lines.reserve(listed.size());
  for (const auto& [reference, entry] : listed) {
    lines.push_back(
        cat("\n    {\"url\": ", json_text(reference), ", \"nsamples\": ", entry.count.value_or(0),
            entry.bytes ? cat(", \"filesize\": ", *entry.bytes) : "",
            entry.offsets_id != 0 ? cat(", \"wds_offsets\": ", json_text(hex(entry.offsets_id))) : "", "}"));
  }
  return cat(
      "{\n  \"__kind__\": \"wids-shard-index-v1\",\n  \"wids_version\": 1,\n  \"wds_index_version\": 1,\n",
      line_of_notes("wds_unfinished", notes.unfinished), line_of_notes("wds_series", notes.series),
      line_of_notes("wds_optional_fields", notes.optional_fields),
      "  \"wds_offsets_folder\": ", json_text(file_name(offsets_folder_)), ",\n  \"shardlist\": [",
      join(lines, ","), "\n  ]\n}\n");
}

std::size_t IndexWriter::commit(const std::vector<Shard>& entries, bool merge, const Edit& edit) const {
  Listed own;
  own.reserve(entries.size());
  for (const Shard& entry : entries) own.emplace_back(reference_to(url_, entry.url), entry);
  tell_apart_by_query(own);

  std::set<std::uint64_t> unused_offsets;
  const auto remove_unused_offsets = [&] {
    try {
      for (const std::uint64_t id : std::exchange(unused_offsets, {})) {
        if (id != 0) remove_stored(offsets_url(id), io_);
      }
    } catch (const IoError&) {  // Offsets that nothing names do no harm.
    }
  };
  std::size_t size = 0;
  update_stored(url_, io_, [&](const std::optional<std::string>& text) {
    IndexContent old;
    try {
      old = parse(text);
    } catch (const DataError&) {
      if (merge) throw;
    }
    unused_offsets.clear();
    for (const Shard& entry : old.shards) unused_offsets.insert(entry.offsets_id);
    if (edit) edit(old);
    Listed listed = own;
    if (merge) {
      std::map<std::string, Shard> by_name(own.begin(), own.end());
      for (const Shard& entry : old.shards) {
        const auto path = local_path(entry.url);
        if (!path || fs::exists(*path)) by_name.emplace(reference_to(url_, entry.url), entry);
      }
      listed.assign(by_name.begin(), by_name.end());
    }
    for (const auto& [reference, entry] : listed) unused_offsets.erase(entry.offsets_id);
    // An edit drops entries whose shards are gone. After the index, a kill could leave their offsets for
    // ever.
    if (edit) remove_unused_offsets();
    size = listed.size();
    return text_of(listed, merge ? old.notes : IndexNotes());
  });
  remove_unused_offsets();
  return size;
}

void IndexWriter::remove_leftovers(const std::vector<Shard>& entries) const {
  if (!local_path(url_)) return;
  std::set<std::string> names{file_name(url_)};
  for (const Shard& entry : entries)
    names.insert({file_name(entry.url), offsets_file_name(entry.offsets_id)});
  const fs::path folder = fs::path(url_).parent_path();
  const Descriptor lock = lock_exclusively(folder);  // Another writer may be replacing the index just now.
  remove_abandoned_parts(folder, names);
  remove_abandoned_parts(offsets_folder_, names);
}

// A series is marked before it stores any offsets, so the files are listed before the index is read.
void IndexWriter::remove_unnamed_offsets(const std::vector<Shard>& entries, const std::string& own) const {
  const std::vector<std::string> files = list_stored(offsets_folder_ + "/", io_);
  IndexContent content = read();
  content.notes.unfinished.erase(own);
  if (!content.notes.unfinished.empty()) return;
  content.shards.insert(content.shards.end(), entries.begin(), entries.end());
  std::set<std::string> named;
  for (const Shard& entry : content.shards) named.insert(offsets_file_name(entry.offsets_id));
  for (const std::string& file : files) {
    if (!named.contains(file_name(file))) remove_stored(file, io_);
  }
}

void IndexWriter::unlist(const std::string& shard_url) const {
  const auto is_it = [name = reference_to(url_, shard_url), this](const Shard& entry) {
    return reference_to(url_, entry.url) == name;
  };
  if (std::ranges::none_of(read().shards, is_it)) return;
  bool is_marked = false;
  const std::size_t left = commit({}, true, [&](IndexContent& content) {
    std::erase_if(content.shards, is_it);
    is_marked = !content.notes.unfinished.empty();
  });
  if (left > 0 || is_marked) return;
  remove_stored(url_, io_);
  if (std::error_code not_empty; local_path(url_)) fs::remove(offsets_folder_, not_empty);
}

}  // namespace wds
