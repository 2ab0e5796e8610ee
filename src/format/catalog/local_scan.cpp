#include "format/catalog/local_scan.hpp"

#include <sys/stat.h>

#include <filesystem>
#include <mutex>

#include "core/parallel.hpp"
#include "format/catalog/shared_probes.hpp"
#include "format/shard_reader.hpp"
#include "io/local/atomic_file.hpp"
#include "io/local/private_files.hpp"
#include "io/url.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

using detail::Sidecar;

/// Names one version of one file, so that a changed shard is scanned anew. Zero if it cannot be found.
std::uint64_t version_id(const std::string& url, const ReadOptions& read) {
  const std::string path = local_path(url).value_or(url);
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) return 0;
  if (!S_ISREG(status.st_mode)) {
    throw UsageError(printable(path) +
                     ": only a regular file can be counted in advance; pass its count, or split by shards");
  }
  return hash_of(cat(std::filesystem::absolute(path).lexically_normal().string(), "\n", status.st_size, " ",
                     status.st_ctim.tv_sec, " ", status.st_ctim.tv_nsec, " ",
                     int{read.allow_missing_end_marker})) |
         1U;
}

void adopt(Shard& shard, std::uint64_t count, std::shared_ptr<const Sidecar> sidecar, std::uint64_t id) {
  if (shard.count && *shard.count != count) {
    throw DataError(cat(shown(shard.url), ": the shard holds ", count, " samples, not ", *shard.count,
                        "; correct the stale count, or renew it with 'wds index'"));
  }
  shard.count = count;
  shard.sidecar = std::move(sidecar);
  shard.offsets_id = id;
}

SampleStarts scan_again(Opener& opener, const Shard& shard, const ReadOptions& read,
                        const std::filesystem::path& folder) {
  Scan scan = scan_shard(opener, shard.url, read);
  if (scan.failure) std::rethrow_exception(scan.failure);
  if (scan.starts.size() - 1 != shard.count) {
    throw DataError(cat(shown(shard.url), ": the shard holds ", scan.starts.size() - 1, " samples, not the ",
                        shard.count.value_or(0), " that were counted; restore it, or start the run again"));
  }
  try {
    create_private_folders(folder);
    if (version_id(shard.url, read) == shard.offsets_id)
      write_private_file(folder / offsets_file_name(shard.offsets_id), encode_offsets(scan.starts));
  } catch (const IoError&) {  // The next reader then scans it too.
  }
  return std::move(scan.starts);
}

}  // namespace

void count_local_shards(const std::vector<Shard*>& shards, const ReadOptions& read, bool tolerant,
                        const IoOptions& io, const std::stop_token& stop) {
  if (shards.empty()) return;
  const std::filesystem::path folder = own_cache_folder() / "offsets";
  const auto again = [folder, lenient = read.allow_missing_end_marker](Opener& opener, const Shard& shard) {
    return scan_again(opener, shard, {.allow_missing_end_marker = lenient}, folder);
  };
  const auto cache = std::make_shared<const Sidecar>(
      Sidecar{.url = folder.string() + "/", .offsets = Sidecar::Offsets::folder, .scan_again = again});
  const auto take_from_cache = [&](Shard* shard) {
    Opener opener(io, stop);
    const std::uint64_t id = read.rename ? 0 : version_id(shard->url, read);
    const auto count = id == 0 ? std::nullopt : count_in_offsets_file(opener, folder / offsets_file_name(id));
    if (count) adopt(*shard, *count, cache, id);
    return count.has_value();
  };
  std::vector<Shard*> missing = shards;
  std::erase_if(missing, take_from_cache);
  if (missing.empty()) return;

  create_private_folders(folder);
  const Descriptor lock = read.rename ? Descriptor() : lock_exclusively(folder, stop);
  std::once_flag warned;
  parallel_for(missing.size(), std::max(4U, usable_cpus()), [&](std::size_t i) {
    Shard& shard = *missing[i];
    if (take_from_cache(&shard)) return;
    Opener opener(io, stop);
    const std::uint64_t id = version_id(shard.url, read);
    Scan scan = scan_shard(opener, shard.url, read);
    const std::uint64_t count = scan.starts.size() - 1;
    if (scan.failure && !tolerant) std::rethrow_exception(scan.failure);
    try {
      // A renaming function cannot be told from another, so its results are not kept.
      if (!scan.failure && !read.rename) {
        write_private_file(folder / offsets_file_name(id), encode_offsets(scan.starts));
        return adopt(shard, count, cache, id);
      }
    } catch (const IoError& error) {
      std::call_once(warned,
                     [&] { warn(cat("counts are not cached: ", error.what(), ", or set XDG_CACHE_HOME")); });
    }
    adopt(shard, count,
          std::make_shared<const Sidecar>(
              Sidecar{"its scan", Sidecar::Offsets::memory, "", std::move(scan.starts), scan.failure}),
          0);
  });
}

}  // namespace wds
