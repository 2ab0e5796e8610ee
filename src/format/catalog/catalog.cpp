#include "format/catalog/catalog.hpp"

#include <algorithm>
#include <unordered_map>

#include "core/text.hpp"
#include "format/catalog/local_scan.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/catalog/yaml_spec.hpp"
#include "format/index/list_file.hpp"
#include "format/view/pass_order.hpp"
#include "format/view/view_file.hpp"
#include "format/view/view_step.hpp"
#include "io/spec/spec.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

void add_companions(ShardList& list, const ShardList& others, const JoinOptions& options) {
  if (others.size() != list.size()) {
    throw UsageError(cat("cannot join ", list.size(), " shards with ", others.size(),
                         "; give as many on both sides, or look the keys up with associate()"));
  }
  for (std::size_t i = 0; i < list.size(); ++i) {
    if (view_of(others[i]) != nullptr) {
      throw UsageError(
          shown(others[i].url) +
          ": a view cannot be joined to other shards; join its shards first, and make a view of that");
    }
    std::vector<Shard>& companions = own_ties(list[i]).companions;
    detail::ShardRelations& own = own_ties(companions.emplace_back(others[i]));
    own.join = options;
    for (Shard& further : std::exchange(own.companions, {})) {
      if (options.missing != Missing::error) own_ties(further).join.missing = options.missing;
      companions.push_back(std::move(further));
    }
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
    for (Shard* shard : shards) own_ties(*shard).namesake = numbers.at(shard->url);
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
    if (view_of(shard) == nullptr && shard.count && end > *shard.count && !scan_failure_of(shard)) {
      throw UsageError(cat(shown(shard.url), ": its range reaches to ", end, ", but it has ", *shard.count,
                           " samples; correct the range"));
    }
  }
}

void apply_counts(ShardList& list, const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                  const std::stop_token& stop) {
  if (shards.uses_sidecars()) require_finished(shards, notes_of_unread_indexes(list, options, io, stop));
  if (options.read.rename) {  // renaming may regroup the members that the sidecars counted
    for (Shard& shard : list) {
      if (shard.sidecar) shard = {.url = shard.url, .ties = shard.ties};
    }
    return;
  }
  if (!shards.index().empty()) require_finished(shards, apply_index(list, shards.index(), io, stop));
  require_finished(shards, apply_named_indexes(list, io, stop));
  if (!shards.uses_sidecars()) return;
  const NotesByIndex indexes = apply_sidecars(list, options.need != Need::names, io, stop);
  require_finished(shards, indexes);
  require_all_shards(shards, indexes, options.tolerant);
}

[[noreturn]] void refuse_remote(const Shard& shard, const Shards& shards, const CatalogOptions& options,
                                const IoOptions& io, const std::stop_token& stop) {
  const bool counts = options.need == Need::counts;
  const std::string way_on =
      view_of(shard) != nullptr
          ? "run 'wds index' on the view's shards, and serve the index beside them, or read a local copy"
          : cat("index the shards once ('wds index SPEC -o FILE') and name that file instead, or ",
                counts                       ? "choose another split: shards (with Join) or resample"
                : options.need == Need::keys ? "read them all, and drop samples with select()"
                                             : "stream them with a shuffle buffer");
  if (shards.uses_sidecars() && !options.read.rename) throw_if_sidecar_refused(shard, way_on, io, stop);
  throw UsageError(cat(shown(shard.url),
                       counts ? ": no sample count is known for this remote shard"
                              : ": no offsets are known for this remote shard",
                       "; either ", way_on));
}

void scan_where_needed(ShardList& list, const Shards& shards, const CatalogOptions& options,
                       const IoOptions& io, const std::stop_token& stop) {
  if (options.need == Need::names) return;
  std::vector<Shard*> to_scan;
  for (Shard& shard : list) {
    const bool is_known = options.need == Need::counts    ? shard.count.has_value()
                          : options.need == Need::offsets ? has_offsets(shard)
                                                          : has_key_hashes(shard);
    if (is_known) continue;
    if (!local_path(shard.url)) refuse_remote(shard, shards, options, io, stop);
    to_scan.push_back(&shard);
  }
  count_local_shards(to_scan, options.read, options.tolerant, io, stop);
}

/// A saved view names the companions of its shards, but nothing more.
void describe_saved_companions(ShardList& list, const Shards& shards, const CatalogOptions& options,
                               const IoOptions& io, const std::stop_token& stop) {
  ShardList all;
  for (const Shard& shard : list) std::ranges::copy(companions_of(shard), std::back_inserter(all));
  if (all.empty()) return;
  const Shards alone = Shards(std::vector<std::string>());
  apply_counts(all, shards.allows_unfinished() ? alone.allow_unfinished() : alone, options, io, stop);
  scan_where_needed(all, alone, options, io, stop);
  auto next = all.begin();
  for (Shard& shard : list) {
    for (Shard& companion : own_ties(shard).companions) companion = std::move(*next++);
  }
}

void refuse_stale_view(const Shard& shard) {
  const ViewPart* view = view_of(shard);
  if (view == nullptr || scan_failure_of(shard)) return;
  if (shard.count != view->stored)
    fail_stale_view(shard, cat("has ", shard.count.value_or(0), " samples now, not ", view->stored));
  if (has_own_index(shard) && shard.offsets_id != view->contents)
    fail_stale_view(shard, "holds other samples now");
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
        const std::string text = opener.read_whole(url);
        if (is_view_file(text)) {
          parse_view_file(url, text, list);
        } else {
          require_finished(shards, {{url, parse_index(opener, url, text, list)}});
        }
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

ShardList describe_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                          const std::stop_token& stop) {
  ShardList list = list_shards(shards, io, stop);
  const bool makes_view = !shards.view_steps().empty();
  CatalogOptions own = options;
  if (makes_view || std::ranges::any_of(list, view_of)) own.need = Need::keys;
  if (own.need == Need::keys && options.read.rename) {
    throw UsageError(
        "a view goes by the stored keys, which the option rename may change; use the stage rename() instead");
  }
  if (own.need == Need::keys) describe_saved_companions(list, shards, own, io, stop);
  apply_counts(list, shards, own, io, stop);
  for (const Shards& other : shards.joined()) {
    CatalogOptions theirs = own;
    if (theirs.need == Need::counts) theirs.need = Need::names;  // the first set's counts serve
    add_companions(list, describe_shards(other, theirs, io, stop), other.join_options());
  }
  check_ranges(list);
  try {
    scan_where_needed(list, shards, own, io, stop);
  } catch (const NotFoundError& error) {
    if (view_of(list[0]) == nullptr) throw;
    throw NotFoundError(cat(error.what(), ". ", view_of(list[0])->weights.data->name,
                            " names that shard, and must stay where it was saved, or move with its shards"));
  }
  check_ranges(list);
  std::ranges::for_each(list, refuse_stale_view);
  Opener opener(io, stop);
  for (const auto& step : shards.view_steps()) step->apply(list, opener, options.random);
  return list;
}

ShardList catalog_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                         const std::stop_token& stop) {
  ShardList list = describe_shards(shards, options, io, stop);
  return std::ranges::any_of(list, view_of) ? spread_over_pass(list) : std::move(list);
}

}  // namespace wds
