#include "format/catalog.hpp"

#include "core/text.hpp"
#include "format/local_scan.hpp"
#include "format/sidecars.hpp"
#include "io/spec.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

ShardList list_shards(const Shards& shards, const IoOptions& io, const std::stop_token& stop) {
  ShardList list;
  if (shards.listed() != nullptr) list.assign(shards.listed()->begin(), shards.listed()->end());
  Opener opener(io, stop);
  for (const std::string& spec : shards.specs()) {
    for (std::string& url : expand_spec(spec, opener)) {
      if (has_siblings(url) && lower_case(file_name(url)).ends_with(".json")) {
        parse_index(opener, url, opener.read_whole(url), list);
      } else {
        list.push_back({.url = std::move(url)});
      }
    }
  }
  if (list.empty())
    throw UsageError("no shards are named; give a path, URL, pattern or an index that lists some");
  return list;
}

ShardList catalog_shards(const Shards& shards, const CatalogOptions& options, const IoOptions& io,
                         const std::stop_token& stop) {
  ShardList list = list_shards(shards, io, stop);
  if (options.read.rename) {  // renaming may regroup the members that the sidecars counted
    for (Shard& shard : list) {
      if (shard.sidecar) shard = {.url = shard.url};
    }
  } else {
    if (!shards.index().empty()) apply_index(list, shards.index(), io, stop);
    if (shards.uses_sidecars()) apply_sidecars(list, options.need != Need::names, io, stop);
  }
  if (options.need == Need::names) return list;

  std::vector<Shard*> to_scan;
  for (Shard& shard : list) {
    if (options.need == Need::counts ? shard.count.has_value() : has_offsets(shard)) continue;
    if (!local_path(shard.url)) {
      const bool counts = options.need == Need::counts;
      throw UsageError(
          cat(shown(shard.url),
              counts ? ": no sample count is known for this remote shard"
                     : ": no offsets are known for this remote shard",
              "; either index the shards once ('wds index SPEC -o FILE') and name that file instead, or ",
              counts ? "choose another split: shards (with Join) or resample"
                     : "stream them with a shuffle buffer"));
    }
    to_scan.push_back(&shard);
  }
  count_local_shards(to_scan, options.read, options.tolerant, io, stop);
  return list;
}

}  // namespace wds
