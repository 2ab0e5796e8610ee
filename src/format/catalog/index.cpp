#include "wds/format/index.hpp"

#include <filesystem>
#include <map>
#include <mutex>

#include "core/parallel.hpp"
#include "format/catalog/catalog.hpp"
#include "format/catalog/sidecars.hpp"
#include "format/index/series_index.hpp"
#include "format/shard_reader.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds {

std::vector<WrittenIndex> write_index(const Shards& shards, const IndexOptions& options) {
  if (!options.output.empty() && lower_case(options.output.extension().string()) != ".json") {
    throw UsageError(printable(options.output.string()) +
                     ": an index is known by its ending; give it a name that ends in .json");
  }
  const ShardList list = list_shards(shards, options.io);
  // An index beside the shards keeps its mark, but one elsewhere would pass them off as finished.
  if (!options.output.empty() && shards.uses_sidecars()) {
    const auto may_be_ours = [](const Shard& shard) { return SeriesIndex::is_kept_for(shard.url); };
    require_finished(shards, notes_beside(list, may_be_ours, options.io));
  }
  const auto index_of = [&](const Shard& shard) -> std::filesystem::path {
    if (!has_siblings(shard.url))
      throw UsageError(shown(shard.url) + ": an index cannot list a command or a stream; name the files");
    if (!options.output.empty()) return options.output;
    if (!local_path(shard.url)) {
      throw UsageError(shown(shard.url) +
                       ": an index cannot be written beside a remote shard; name an output file (-o)");
    }
    return index_beside(shard.url);
  };
  std::map<std::filesystem::path, std::vector<std::size_t>> members;
  for (std::size_t i = 0; i < list.size(); ++i) members[index_of(list[i])].push_back(i);

  std::vector<Shard> entries(list.size());
  std::mutex mutex;
  std::size_t done = 0;
  parallel_for(
      list.size(), options.threads != 0 ? options.threads : std::max(8U, usable_cpus()), [&](std::size_t i) {
        Opener opener(options.io);
        const Scan scan =
            scan_shard(opener, list[i].url, {.allow_missing_end_marker = options.allow_missing_end_marker});
        if (scan.failure) std::rethrow_exception(scan.failure);
        entries[i] = IndexWriter(index_of(list[i])).store(list[i].url, scan.starts, scan.bytes);
        const std::scoped_lock lock(mutex);
        if (options.on_progress) options.on_progress(++done, list.size());
      });

  std::vector<WrittenIndex> written;
  for (const auto& [path, numbers] : members) {
    WrittenIndex& index = written.emplace_back(WrittenIndex{path, numbers.size()});
    std::vector<Shard> own;
    for (const std::size_t i : numbers) index.samples += own.emplace_back(entries[i]).count.value_or(0);
    try {
      IndexWriter(path).commit(own, options.output.empty());
    } catch (const DataError&) {
      warn(printable(path.string()) + ": could not be read, and is replaced");
      IndexWriter(path).commit(own, false);
    }
    IndexWriter(path).remove_leftovers(own);
  }
  return written;
}

}  // namespace wds
