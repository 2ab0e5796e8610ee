#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>
#include <set>

#include "core/text.hpp"
#include "format/index_file.hpp"
#include "io/atomic_file.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/io/files.hpp"

namespace wds {

namespace fs = std::filesystem;

namespace {

/// An index holds no query, since that may be a credential. But shards that differ only there keep its
/// numbers.
void tell_apart_by_query(std::vector<std::pair<std::string, Shard>>& listed) {
  std::map<std::string, std::set<std::string>> urls;
  for (const auto& [reference, entry] : listed) {
    if (!local_path(entry.url)) urls[reference].insert(entry.url);
  }
  std::map<std::string, std::string> owners;
  for (auto& [reference, entry] : listed) {
    if (urls[reference].size() <= 1) continue;
    reference += numbers_in_query(entry.url);
    if (owners.emplace(reference, entry.url).first->second != entry.url) {
      throw UsageError(
          shown(entry.url) +
          ": several shards differ only in a query, which may hold credentials and so stays out of an "
          "index; give each its own path or a number such as ?id=7, or pass the counts as a list of Shard");
    }
  }
}

}  // namespace

IndexWriter::IndexWriter(const fs::path& path)
    : path_(fs::absolute(path).lexically_normal()), offsets_folder_(path_) {
  offsets_folder_.replace_extension(".offsets");
}

// The file is named by its content, so a reader of the old index never finds new offsets under an old name.
Shard IndexWriter::store(const std::string& url, const SampleStarts& starts,
                         std::optional<std::uint64_t> bytes) const {
  const std::string content = encode_offsets(starts);
  const std::uint64_t id = hash_of(content) | 1U;  // zero means none
  std::error_code reported_by_the_write;
  fs::create_directories(offsets_folder_, reported_by_the_write);
  write_atomically(offsets_folder_ / offsets_file_name(id), content);
  return {.url = url, .count = starts.size() - 1, .bytes = bytes, .offsets_id = id};
}

std::string IndexWriter::reference_to(const std::string& url) const {
  const auto path = local_path(url);
  if (!path) return redacted(url);
  const fs::path absolute = fs::absolute(*path).lexically_normal();
  const std::string relative = absolute.lexically_relative(path_.parent_path()).string();
  if (relative.starts_with("../")) return absolute.string();  // ".." would lead astray from a linked folder
  return scheme_of(relative).empty() ? relative : "./" + relative;
}

void IndexWriter::commit(const std::vector<Shard>& entries, bool merge) const {
  const Descriptor lock = lock_exclusively(path_.parent_path());
  Opener opener({});
  ShardList old;
  try {
    if (const auto text = opener.read_if_present(path_)) parse_index(opener, path_, *text, old);
  } catch (const DataError&) {
    if (merge) throw;
    old.clear();
  }

  std::vector<std::pair<std::string, Shard>> listed;
  listed.reserve(entries.size());
  for (const Shard& entry : entries) listed.emplace_back(reference_to(entry.url), entry);
  tell_apart_by_query(listed);
  if (merge) {
    std::map<std::string, Shard> by_name(listed.begin(), listed.end());
    for (const Shard& entry : old) {
      const auto path = local_path(entry.url);
      if (!path || fs::exists(*path)) by_name.emplace(reference_to(entry.url), entry);
    }
    listed.assign(by_name.begin(), by_name.end());
  }

  const auto quoted = [&](const std::string& name) {
    try {
      return nlohmann::json(name).dump();
    } catch (const nlohmann::json::exception&) {
      throw UsageError(
          cat("an index cannot hold the name ", quote(name), ", which is not UTF-8; rename the file"));
    }
  };
  std::vector<std::string> lines;
  std::set<std::uint64_t> used;
  for (const auto& [reference, entry] : listed) {
    lines.push_back(
        cat("\n    {\"url\": ", quoted(reference), ", \"nsamples\": ", entry.count.value_or(0),
            entry.bytes ? cat(", \"filesize\": ", *entry.bytes) : "",
            entry.offsets_id != 0 ? cat(", \"wds_offsets\": ", quoted(hex(entry.offsets_id))) : "", "}"));
    used.insert(entry.offsets_id);
  }
  write_atomically(path_, cat("{\n  \"__kind__\": \"wids-shard-index-v1\",\n  \"wids_version\": 1,\n"
                              "  \"wds_index_version\": 1,\n  \"wds_offsets_folder\": ",
                              quoted(offsets_folder_.filename()), ",\n  \"shardlist\": [", join(lines, ","),
                              "\n  ]\n}\n"));
  for (const Shard& entry : old) {
    std::error_code ignored;
    if (!used.contains(entry.offsets_id))
      fs::remove(offsets_folder_ / offsets_file_name(entry.offsets_id), ignored);
  }
}

}  // namespace wds
