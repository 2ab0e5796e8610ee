#include "format/catalog/sidecars.hpp"

#include <algorithm>
#include <array>
#include <atomic>
#include <filesystem>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <unordered_map>
#include <unordered_set>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "format/catalog/shared_probes.hpp"
#include "format/index/dali_index.hpp"
#include "io/http/http_retry.hpp"
#include "io/spec/wildcards.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using ShardGroup = std::vector<Shard*>;
using detail::Sidecar;

std::string comparable_url(const std::string& url) {
  const auto path = local_path(url);
  return path ? std::filesystem::absolute(*path).lexically_normal().string()
              : without_credentials(url).value_or(url);
}

/// Of several entries with a shard's name, the one for its place whose query says most about it.
const Shard* entry_for(const Shard& shard, const std::vector<const Shard*>& entries) {
  const std::string place = comparable_url(shard.url);
  const std::vector<std::string> own = query_parameters(shard.url);
  const Shard* best = nullptr;
  std::size_t most_shared = 0;
  std::size_t at_place = 0;
  const Shard* last_at_place = nullptr;
  for (const Shard* entry : entries) {
    if (comparable_url(entry->url) != place) continue;
    ++at_place;
    last_at_place = entry;
    const std::vector<std::string> listed = query_parameters(entry->url);
    const auto is_own = [&](const std::string& parameter) { return std::ranges::count(own, parameter) > 0; };
    if (!std::ranges::all_of(listed, is_own) || listed.size() < most_shared) continue;
    most_shared = listed.size();
    best = entry;
  }
  return at_place == 1 ? last_at_place : best;
}

/// With `same_place`, an entry for a file of the same name in another folder does not apply.
void apply_listed(const ShardList& listed, const ShardGroup& shards, bool same_place = false) {
  std::unordered_map<std::string, std::vector<const Shard*>> by_name;
  for (const Shard& entry : listed) by_name[file_name(entry.url)].push_back(&entry);
  for (Shard* shard : shards) {
    const auto found = by_name.find(file_name(shard->url));
    if (found == by_name.end()) continue;
    const std::vector<const Shard*>& entries = found->second;
    const Shard* entry = same_place || entries.size() > 1 ? entry_for(*shard, entries) : entries.front();
    if (entry == nullptr) continue;
    shard->count = entry->count;
    shard->bytes = entry->bytes;
    shard->sidecar = entry->sidecar;
    shard->offsets_id = entry->offsets_id;
  }
}

std::vector<std::string> others_in(const ShardList& listed, const ShardGroup& shards) {
  std::unordered_set<std::string> names;
  for (const Shard* shard : shards) names.insert(file_name(shard->url));
  std::vector<std::string> others;
  for (const Shard& entry : listed) {
    if (!names.contains(file_name(entry.url))) others.push_back(entry.url);
  }
  return others;
}

/// Those of the `files` that a local folder or glob among the specs would name, if they existed.
std::vector<std::string> those_named_by(const Shards& shards, std::vector<std::string> files) {
  if (files.empty()) return files;
  std::vector<std::string> patterns;
  std::set<std::filesystem::path> folders;
  for (const std::string& spec : shards.specs()) {
    if (const auto path = local_path(spec); !path || path->empty()) continue;
    const std::string named = comparable_url(spec);
    if (named.find_first_of("*?[") != std::string::npos) {
      patterns.push_back(named);
    } else {
      folders.insert(std::filesystem::path(named) / "");
    }
  }
  std::erase_if(files, [&](const std::string& url) {
    const std::string file = comparable_url(url);
    return !folders.contains(std::filesystem::path(file).parent_path() / "") &&
           std::ranges::none_of(patterns, [&](const std::string& own) { return matches_pattern(own, file); });
  });
  return files;
}

/// Calls `use` with the URL and the text of each of these files that exists.
template <class Use>
void for_each_present(const std::vector<std::string>& urls, Opener& opener, Use use) {
  SharedProbes probes("whole", urls, opener.options(), opener.stop());
  for (const std::string& url : urls) {
    if (probes.known(url)) continue;  // Only missing files are noted.
    if (const auto text = opener.read_if_present(url)) {
      use(url, *text);
    } else {
      probes.note(url, std::nullopt);
    }
  }
  probes.publish();
}

template <class Map>
std::vector<std::string> urls_in(const Map& by_url) {
  std::vector<std::string> urls;
  urls.reserve(by_url.size());
  for (const auto& [url, value] : by_url) urls.push_back(url);
  return urls;
}

IndexContent index_in(Opener& opener, const std::string& url, const std::string& text) {
  IndexContent index;
  // Other tools call their files index.json too.
  if (file_name(url) != "index.json" || text.find("\"wids_version\"") != std::string::npos)
    index.notes = parse_index(opener, url, text, index.shards);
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

/// The sidecars that belong to one shard: DALI's under its two names, and img2dataset's.
constexpr unsigned own_kinds = 3;
constexpr unsigned stats_kind = 2;

std::string own_sidecar_url(const std::string& shard, unsigned kind) {
  return sibling(shard, kind == stats_kind ? stem_of(shard) + "_stats.json"
                                           : (kind == 0 ? stem_of(shard) : file_name(shard)) + ".idx");
}

std::optional<std::uint64_t> read_count(Opener& opener, const std::string& url, unsigned kind) {
  const auto text =
      opener.read_if_present(url, kind == stats_kind ? std::nullopt : std::optional<std::size_t>(64));
  if (!text) return std::nullopt;
  if (kind != stats_kind) return count_in_dali_index(*text);
  const nlohmann::json stats = parse_sidecar(url, *text);
  if (!stats.contains("successes")) return std::nullopt;
  return count_in(stats, "successes", url);  // "count" includes the failed downloads
}

/// Takes the count that another rank has found. Otherwise it tries each kind, starting with the one that last
/// worked.
bool apply_own_sidecar(Opener& opener, Shard& shard, std::atomic<unsigned>& likely, SharedProbes& probes) {
  const unsigned first = likely;
  for (const bool may_ask : {false, true}) {
    if (!may_ask && local_path(shard.url)) continue;
    for (unsigned tried = 0; tried < own_kinds; ++tried) {
      const unsigned kind = (first + tried) % own_kinds;
      const std::string url = own_sidecar_url(shard.url, kind);
      if (const auto known = probes.known(url)) {
        shard.count = *known;
      } else if (may_ask) {
        shard.count = read_count(opener, url, kind);
        probes.note(url, shard.count);
      }
      if (!shard.count) continue;
      shard.sidecar = std::make_shared<const Sidecar>(
          kind == stats_kind ? Sidecar{url} : Sidecar{url, Sidecar::Offsets::dali});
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
  std::vector<std::string> urls;
  for (const Shard* shard : shards) urls.push_back(shard->url);
  SharedProbes probes("own", urls, io, stop);
  parallel_for(lanes, std::min(lanes, shards.size() / lanes + 1), [&](std::size_t lane) {
    Opener opener(io, stop);
    for (std::size_t i = lane; i < shards.size() && !hopeless; i += lanes) {
      if (!apply_own_sidecar(opener, *shards[i], likely, probes) && !local_path(shards[i]->url))
        hopeless = true;
    }
  });
  probes.publish();
}

}  // namespace

NotesByIndex apply_index(ShardList& shards, const std::string& index, const IoOptions& io,
                         const std::stop_token& stop) {
  Opener opener(io, stop);
  ShardList listed;
  const IndexNotes notes = parse_index(opener, index, opener.read_whole(index), listed);
  ShardGroup uncounted;
  for (Shard& shard : shards) {
    if (!shard.count) uncounted.push_back(&shard);
  }
  apply_listed(listed, uncounted);
  return {{index, notes}};
}

NotesByIndex apply_named_indexes(ShardList& shards, const IoOptions& io, const std::stop_token& stop) {
  std::map<std::string, ShardGroup> groups;
  for (Shard& shard : shards) {
    if (shard.sidecar && !shard.count) groups[std::exchange(shard.sidecar, nullptr)->url].push_back(&shard);
  }
  Opener opener(io, stop);
  NotesByIndex notes;
  for (const auto& [url, group] : groups) {
    const std::optional<std::string> text = opener.read_if_present(url);
    if (!text) continue;  // The shards may have got an index of their own since.
    const IndexContent index = index_in(opener, url, *text);
    apply_listed(index.shards, group);
    notes[url] = index.notes;
  }
  return notes;
}

std::string beside_shard(const std::string& shard_url, const std::string& ending) {
  return sibling(shard_url, stem_of(shard_url) + ending);
}

NotesByIndex apply_indexes(ShardList& shards, bool remote_too, const IoOptions& io,
                           const std::stop_token& stop) {
  const ShardGroup open = uncounted_files(shards, remote_too);
  Opener opener(io, stop);
  NotesByIndex notes;
  const auto apply_each = [&](const auto& name_for, bool same_place) {
    const auto groups = uncounted_by_file(open, name_for);
    for_each_present(urls_in(groups), opener, [&](const std::string& url, const std::string& text) {
      const IndexContent index = index_in(opener, url, text);
      const ShardGroup& group = groups.at(url);
      apply_listed(index.shards, group, same_place);
      // An index that is not named after these shards says nothing of them unless it lists one.
      if (!same_place ||
          std::ranges::any_of(group, [](const Shard* shard) { return shard->count.has_value(); }))
        notes[url] = index.notes;
      if (!same_place && index.shards.size() > group.size())
        notes[url].other_shards = others_in(index.shards, group);
    });
  };
  apply_each([](const Shard& shard) { return index_name_for(shard.url); }, false);
  apply_each([](const Shard&) { return "index.json"; }, true);
  const auto folders = uncounted_by_file(open, [](const Shard&) { return "sizes.json"; });
  for_each_present(urls_in(folders), opener, [&](const std::string& url, const std::string& text) {
    const nlohmann::json sizes = parse_sidecar(url, text);
    const auto sidecar = std::make_shared<const Sidecar>(Sidecar{url});
    for (Shard* shard : folders.at(url)) {
      if (!sizes.contains(file_name(shard->url))) continue;
      shard->count = count_in(sizes, file_name(shard->url), url);
      shard->sidecar = sidecar;
    }
  });
  return notes;
}

std::string describe_missing_shards(const Shards& shards, const std::string& index, const IndexNotes& notes) {
  std::vector<std::string> missing;
  for (const std::string& url : notes.other_shards) {
    std::error_code ignored;
    const auto path = local_path(url);
    if (path && !std::filesystem::exists(*path, ignored)) missing.push_back(url);
  }
  missing = those_named_by(shards, std::move(missing));
  if (missing.empty()) return "";
  return cat(shown(index), " lists ", quote(file_name(missing[0])),
             missing.size() > 1 ? cat(" and ", missing.size() - 1, " more") : "", ", which the folder lacks");
}

std::vector<std::string> own_sidecar_urls(const std::string& shard_url) {
  std::vector<std::string> urls(own_kinds);
  for (unsigned kind = 0; kind < own_kinds; ++kind) urls[kind] = own_sidecar_url(shard_url, kind);
  return urls;
}

void throw_if_sidecar_refused(const Shard& shard, const std::string& way_on, const IoOptions& io,
                              const std::stop_token& stop) {
  if (!has_siblings(shard.url)) return;
  std::vector<std::string> urls{index_beside(shard.url), sibling(shard.url, "index.json"),
                                sibling(shard.url, "sizes.json")};
  for (unsigned kind = 0; kind < own_kinds; ++kind) urls.push_back(own_sidecar_url(shard.url, kind));
  Opener opener(io, stop);
  for (const std::string& url : urls) {
    try {
      opener.read_whole(url, 1);
    } catch (const Forbidden& refusal) {
      throw IoError(cat(refusal.what(), ". That file could describe ", shown(shard.url),
                        ". A store also refuses a missing file to those who may not list; if there is none, ",
                        way_on));
    } catch (const NotFoundError&) {  // Only a refusal is news here.
    }
  }
}

NotesByIndex notes_beside(const ShardList& shards, const std::function<bool(const Shard&)>& asks,
                          const IoOptions& io, const std::stop_token& stop) {
  NotesByIndex notes;
  for (const Shard& shard : shards) {
    if (has_siblings(shard.url) && asks(shard))
      notes[shard.sidecar ? shard.sidecar->url : index_beside(shard.url)];
  }
  Opener opener(io, stop);
  SharedProbes probes("notes", urls_in(notes), io, stop);
  for (auto& [url, own] : notes) {
    if (probes.known(url)) continue;
    try {
      const auto text = opener.read_if_present(url);
      if (text) own = index_in(opener, url, *text).notes;
      if (own.unfinished.empty() && own.optional_fields.empty()) probes.note(url, std::nullopt);
    } catch (const IoError&) {  // Whoever needs the index or the shards reports that.
    } catch (const DataError&) {
    }
  }
  probes.publish();
  return notes;
}

NotesByIndex apply_sidecars(ShardList& shards, bool remote_too, const IoOptions& io,
                            const std::stop_token& stop) {
  NotesByIndex notes = apply_indexes(shards, remote_too, io, stop);
  apply_own_sidecars(uncounted_files(shards, remote_too), io, stop);
  return notes;
}

}  // namespace wds
