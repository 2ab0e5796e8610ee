#include "format/sidecars.hpp"

#include <array>
#include <atomic>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <unordered_map>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "format/dali_index.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using ShardGroup = std::vector<Shard*>;
using detail::Sidecar;

std::string comparable_url(const std::string& url) {
  const auto path = local_path(url);
  return path ? std::filesystem::absolute(*path).lexically_normal().string() : redacted(url);
}

/// With `same_place`, an entry for a file of the same name in another folder does not apply.
void apply_listed(const ShardList& listed, const ShardGroup& shards, bool same_place = false) {
  std::unordered_map<std::string, std::vector<const Shard*>> by_name;
  for (const Shard& entry : listed) by_name[file_name(entry.url)].push_back(&entry);
  for (Shard* shard : shards) {
    const auto found = by_name.find(file_name(shard->url));
    if (found == by_name.end()) continue;
    for (const Shard* entry : found->second) {
      if ((same_place || found->second.size() > 1) &&
          comparable_url(entry->url) != comparable_url(shard->url))
        continue;
      if (found->second.size() > 1 && numbers_in_query(entry->url) != numbers_in_query(shard->url) &&
          !numbers_in_query(entry->url).empty())
        continue;
      shard->count = entry->count;
      shard->bytes = entry->bytes;
      shard->sidecar = entry->sidecar;
      shard->offsets_id = entry->offsets_id;
    }
  }
}

IndexContent index_if_present(Opener& opener, const std::string& url) {
  IndexContent index;
  const auto text = opener.read_if_present(url);
  // Other tools call their files index.json too.
  if (text && (file_name(url) != "index.json" || text->find("\"wids_version\"") != std::string::npos))
    index.notes = parse_index(opener, url, *text, index.shards);
  return index;
}

nlohmann::json parse_sidecar(const std::string& url, const std::string& text) {
  try {
    nlohmann::json json = nlohmann::json::parse(text);
    if (json.is_object()) return json;
  } catch (const nlohmann::json::exception& error) {
    throw DataError(cat(shown(url),
                        ": not valid JSON: ", printable(std::string_view(error.what()).substr(0, 300)),
                        "; correct it, or run 'wds index'"));
  }
  throw DataError(shown(url) + ": expected a JSON object; correct it, or run 'wds index'");
}

/// open_clip accepts numbers written as strings or as floats.
std::uint64_t count_in(const nlohmann::json& object, const std::string& key, const std::string& url) {
  const nlohmann::json& value = object.at(key);
  std::string text = value.is_string() ? value.get<std::string>() : value.is_number() ? value.dump() : "";
  if (text.ends_with(".0")) text.resize(text.size() - 2);
  if (const auto count = parse_number<std::uint64_t>(trim(text)); count && *count >> 40U == 0) return *count;
  throw DataError(cat(shown(url), ": the count under ", quote(key),
                      " is not a whole number; correct it, or run 'wds index'"));
}

std::string stem_of(const std::string& url) {
  const std::string name = file_name(url);
  return name.substr(0, std::min(lower_case(name).rfind(".tar"), name.rfind('.')));
}

bool apply_dali(Opener& opener, Shard& shard, const std::string& name) {
  const std::string url = sibling(shard.url, name);
  const auto head = opener.read_if_present(url, 64);
  if (head) shard.count = count_in_dali_index(*head);
  if (shard.count) shard.sidecar = std::make_shared<const Sidecar>(Sidecar{url, Sidecar::Offsets::dali});
  return shard.count.has_value();
}

bool apply_stats(Opener& opener, Shard& shard) {
  const std::string url = sibling(shard.url, stem_of(shard.url) + "_stats.json");
  const auto text = opener.read_if_present(url);
  if (!text) return false;
  const nlohmann::json stats = parse_sidecar(url, *text);
  if (!stats.contains("successes")) return false;
  shard.count = count_in(stats, "successes", url);  // "count" includes the failed downloads
  shard.sidecar = std::make_shared<const Sidecar>(Sidecar{url});
  return true;
}

/// Tries the kinds of sidecar that belong to one shard, starting with the one that last worked.
bool apply_own_sidecar(Opener& opener, Shard& shard, std::atomic<unsigned>& likely) {
  constexpr unsigned kinds = 3;
  const unsigned first = likely;
  for (unsigned tried = 0; tried < kinds; ++tried) {
    const unsigned kind = (first + tried) % kinds;
    if (kind == 2
            ? apply_stats(opener, shard)
            : apply_dali(opener, shard, (kind == 0 ? stem_of(shard.url) : file_name(shard.url)) + ".idx")) {
      likely = kind;
      return true;
    }
  }
  return false;
}

template <class NameFor>
std::map<std::string, ShardGroup> uncounted_by_file(const ShardGroup& shards, NameFor name_for) {
  std::map<std::string, ShardGroup> groups;
  for (Shard* shard : shards) {
    if (!shard->count) groups[sibling(shard->url, name_for(*shard))].push_back(shard);
  }
  return groups;
}

ShardGroup uncounted_files(ShardList& shards, bool remote_too) {
  ShardGroup group;
  for (Shard& shard : shards) {
    if (!shard.count && has_siblings(shard.url) && (remote_too || local_path(shard.url)))
      group.push_back(&shard);
  }
  return group;
}

void apply_own_sidecars(const ShardGroup& shards, const IoOptions& io, const std::stop_token& stop) {
  constexpr std::size_t lanes = 16;
  std::atomic<unsigned> likely = 0;
  std::atomic<bool> hopeless = false;  // one remote shard without a count is enough to fail
  parallel_for(lanes, std::min(lanes, shards.size() / lanes + 1), [&](std::size_t lane) {
    Opener opener(io, stop);
    for (std::size_t i = lane; i < shards.size() && !hopeless; i += lanes) {
      if (!apply_own_sidecar(opener, *shards[i], likely) && !local_path(shards[i]->url)) hopeless = true;
    }
  });
}

}  // namespace

void apply_index(ShardList& shards, const std::string& index, const IoOptions& io,
                 const std::stop_token& stop) {
  Opener opener(io, stop);
  ShardList listed;
  warn_if_unfinished(index, parse_index(opener, index, opener.read_whole(index), listed));
  ShardGroup uncounted;
  for (Shard& shard : shards) {
    if (!shard.count) uncounted.push_back(&shard);
  }
  apply_listed(listed, uncounted);
}

void apply_indexes(ShardList& shards, bool remote_too, const IoOptions& io, const std::stop_token& stop) {
  const ShardGroup open = uncounted_files(shards, remote_too);
  Opener opener(io, stop);
  const auto apply_each = [&](const auto& name_for, bool same_place) {
    for (const auto& [url, group] : uncounted_by_file(open, name_for)) {
      const IndexContent index = index_if_present(opener, url);
      warn_if_unfinished(url, index.notes);
      apply_listed(index.shards, group, same_place);
    }
  };
  apply_each([](const Shard& shard) { return index_name_for(shard.url); }, false);
  apply_each([](const Shard&) { return "index.json"; }, true);
  for (const auto& [url, group] : uncounted_by_file(open, [](const Shard&) { return "sizes.json"; })) {
    const auto text = opener.read_if_present(url);
    if (!text) continue;
    const nlohmann::json sizes = parse_sidecar(url, *text);
    const auto sidecar = std::make_shared<const Sidecar>(Sidecar{url});
    for (Shard* shard : group) {
      if (!sizes.contains(file_name(shard->url))) continue;
      shard->count = count_in(sizes, file_name(shard->url), url);
      shard->sidecar = sidecar;
    }
  }
}

std::map<std::string, IndexNotes> notes_beside(const ShardList& shards,
                                               const std::function<bool(const Shard&)>& asks,
                                               const IoOptions& io, const std::stop_token& stop) {
  std::map<std::string, IndexNotes> notes;
  for (const Shard& shard : shards) {
    if (has_siblings(shard.url) && asks(shard))
      notes[shard.sidecar ? shard.sidecar->url : index_beside(shard.url)];
  }
  Opener opener(io, stop);
  for (auto& [url, own] : notes) {
    try {
      own = index_if_present(opener, url).notes;
    } catch (const IoError&) {  // Whoever needs the index or the shards reports that.
    } catch (const DataError&) {
    }
  }
  return notes;
}

void apply_sidecars(ShardList& shards, bool remote_too, const IoOptions& io, const std::stop_token& stop) {
  apply_indexes(shards, remote_too, io, stop);
  apply_own_sidecars(uncounted_files(shards, remote_too), io, stop);
}

}  // namespace wds
