#include "format/catalog/catalog.hpp"

#include <unordered_map>

#include "core/text.hpp"
#include "format/catalog/local_scan.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/catalog/yaml_spec.hpp"
#include "format/index/list_file.hpp"
#include "format/shard_relations.hpp"
#include "io/spec/spec.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

void add_companions(ShardList& list, const ShardList& others) {
  if (others.size() != list.size()) {
    throw UsageError(cat("cannot join ", list.size(), " shards with ", others.size(),
                         "; give as many on both sides, or look the keys up with associate()"));
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    detail::ShardRelations relations = list[i].ties ? *list[i].ties : detail::ShardRelations();
    relations.companions.push_back(others[i]);
    for (const Shard& further : companions_of(others[i])) relations.companions.push_back(further);
    list[i].ties = std::make_shared<const detail::ShardRelations>(std::move(relations));
  }
}

/// Numbers the shards that differ only in what is never shown, such as a query, so that their samples can
/// still be told apart.
void number_namesakes(ShardList& list) {
  std::unordered_map<std::string, std::vector<Shard*>> by_public_url;
  for (Shard& shard : list) {
    if (scheme_of(shard.url).empty()) continue;
    if (std::string url = redacted(shard.url); url != shard.url)
      by_public_url[std::move(url)].push_back(&shard);
  }
  for (const auto& [url, shards] : by_public_url) {
    std::unordered_map<std::string_view, std::uint64_t> numbers;
    for (const Shard* shard : shards) numbers.emplace(shard->url, numbers.size() + 1);
    if (numbers.size() == 1) continue;
    for (Shard* shard : shards) {
      detail::ShardRelations relations = shard->ties ? *shard->ties : detail::ShardRelations();
      relations.namesake = numbers.at(shard->url);
      shard->ties = std::make_shared<const detail::ShardRelations>(std::move(relations));
    }
  }
}

/// The notes of the indexes that a writer of ours may have made, and that are not read for their counts.
NotesByIndex notes_of_unread_indexes(const ShardList& list, const CatalogOptions& options,
                                     const IoOptions& io, const std::stop_token& stop) {
  if (options.need != Need::names && !options.read.rename) return {};
  const auto is_unread = [&](const Shard& shard) {
    const bool is_own_s3 = scheme_of(shard.url) == "s3" && !io.schemes.contains("s3");
    return !shard.count && (is_own_s3 || (options.read.rename && local_path(shard.url)));
  };
  IoOptions once = io;
  once.retries = 0;  // A server that is down should delay only the shards themselves.
  return notes_beside(list, is_unread, once, stop);
}

void require_all_shards(const Shards& shards, const NotesByIndex& indexes, bool tolerant) {
  for (const auto& [url, notes] : indexes) {
    const std::string missing = describe_missing_shards(shards, url, notes);
    if (missing.empty()) continue;
    const std::string message = missing + "; restore what is missing, or run 'wds index' to go on without it";
    if (!tolerant) throw NotFoundError(message);
    warn(message);
  }
}

void check_ranges(const ShardList& list) {
  for (const Shard& shard : list) {
    const std::uint64_t end = shard.end.value_or(shard.begin);
    if (shard.begin > end) {
      throw UsageError(cat(shown(shard.url), ": its range begins at ", shard.begin, " and ends at ", end,
                           "; give an end that is not before the beginning"));
    }
    if (shard.count && end > *shard.count && !scan_failure_of(shard)) {
      throw UsageError(cat(shown(shard.url), ": its range reaches to ", end, ", but it has ", *shard.count,
                           " samples; correct the range"));
    }
  }
}

}  // namespace

ShardList list_shards(const Shards& shards, const IoOptions& io, const std::stop_token& stop) {
  ShardList list;
  if (shards.listed() != nullptr) list.assign(shards.listed()->begin(), shards.listed()->end());
  Opener opener(io, stop);
  for (const std::string& spec : shards.specs()) {
    for (std::string& url : expand_spec(spec, opener)) {
      const std::string name = has_siblings(url) ? lower_case(file_name(url)) : "";
      if (name.ends_with(".json")) {
        require_finished(shards, {{url, parse_index(opener, url, opener.read_whole(url), list)}});
      } else if (is_list_file(name)) {
        parse_list_file(opener, url, opener.read_whole(url), list);
      } else if (name.ends_with(".yaml") || name.ends_with(".yml")) {
        parse_yaml_spec(opener, url, opener.read_whole(url), list);
      } else {
        list.push_back({.url = std::move(url)});
      }
    }
  }
  if (list.empty())
    throw UsageError("no shards are named; give a path, URL, pattern or an index that lists some");
  number_namesakes(list);
  return list;
}

std::string public_url_of(const Shard& shard) {
  const std::uint64_t number = shard.ties ? shard.ties->namesake : 0;
  return cat(redacted(shard.url), number == 0 ? "" : cat("#", number));
}

ShardList catalog_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                         const std::stop_token& stop) {
  ShardList list = list_shards(shards, io, stop);
  if (shards.uses_sidecars()) require_finished(shards, notes_of_unread_indexes(list, options, io, stop));
  if (options.read.rename) {  // renaming may regroup the members that the sidecars counted
    for (Shard& shard : list) {
      if (shard.sidecar) shard = {.url = shard.url, .ties = shard.ties};
    }
  } else {
    if (!shards.index().empty()) require_finished(shards, apply_index(list, shards.index(), io, stop));
    if (shards.uses_sidecars()) {
      const NotesByIndex indexes = apply_sidecars(list, options.need != Need::names, io, stop);
      require_finished(shards, indexes);
      require_all_shards(shards, indexes, options.tolerant);
    }
  }
  for (const Shards& other : shards.joined()) {
    CatalogOptions theirs = options;
    if (theirs.need == Need::counts) theirs.need = Need::names;  // the first set's counts serve
    add_companions(list, catalog_shards(other, theirs, io, stop));
  }
  check_ranges(list);
  if (options.need == Need::names) return list;

  std::vector<Shard*> to_scan;
  for (Shard& shard : list) {
    if (options.need == Need::counts ? shard.count.has_value() : has_offsets(shard)) continue;
    if (!local_path(shard.url)) {
      const bool counts = options.need == Need::counts;
      const std::string way_on =
          cat("index the shards once ('wds index SPEC -o FILE') and name that file instead, or ",
              counts ? "choose another split: shards (with Join) or resample"
                     : "stream them with a shuffle buffer");
      if (shards.uses_sidecars() && !options.read.rename) throw_if_sidecar_refused(shard, way_on, io, stop);
      throw UsageError(cat(shown(shard.url),
                           counts ? ": no sample count is known for this remote shard"
                                  : ": no offsets are known for this remote shard",
                           "; either ", way_on));
    }
    to_scan.push_back(&shard);
  }
  count_local_shards(to_scan, options.read, options.tolerant, io, stop);
  check_ranges(list);
  return list;
}

}  // namespace wds
