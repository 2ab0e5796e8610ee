#include <sys/stat.h>

#include "core/parallel.hpp"
#include "core/text.hpp"
#include "format/ties.hpp"
#include "io/url.hpp"
#include "pipeline/engine.hpp"

namespace wds::detail {
namespace {

/// Folds numbers into a digest, which one unknown number voids.
class Digest {
 public:
  void add(std::optional<std::uint64_t> number) {
    known_ = known_ && number;
    hash_ = Random::key(hash_, number.value_or(0));
    total_ += number.value_or(0);
  }
  bool known() const { return known_; }
  std::string text() const { return known_ ? hex(hash_) : ""; }
  std::string text(const char* unit) const {
    return known_ ? cat(total_, " ", unit, ", digest ", hex(hash_)) : "";
  }

 private:
  bool known_ = true;
  std::uint64_t hash_ = 0;
  std::uint64_t total_ = 0;
};

std::optional<std::uint64_t> size_of_file(const Shard& shard) {
  if (shard.bytes) return shard.bytes;
  const auto path = local_path(shard.url);
  struct stat status {};
  if (!path || ::stat(path->c_str(), &status) != 0 || !S_ISREG(status.st_mode)) return std::nullopt;
  return status.st_size;
}

}  // namespace

Job::Job(const PlanPtr& plan, const LoaderOptions& options)
    : rank(discover_rank(options.rank, options.world_size)),
      program(options, rank.world_size),
      run(options, options.threads != 0 ? options.threads : default_threads(rank.local_size)) {
  program.compile(plan);
  for (const auto& catalog : program.catalogs) {
    catalog->options.tolerant = program.skips();
    catalog->list =
        std::make_shared<const ShardList>(catalog_shards(catalog->shards, catalog->options, options.io));
    catalog->draws = std::any_of(catalog->list->begin(), catalog->list->end(), draw_of);
  }
}

Stream Job::open(std::uint64_t epoch, bool probe) {
  Scope scope = run.scope(rank.rank, rank.world_size, epoch);
  scope.probe = probe;
  return {*program.last(), scope};
}

// Only file names count, not folders or hosts, so that a dataset may move.
const ShardDigests& Job::digests() {
  if (digests_) return *digests_;
  Digest names;
  Digest counts;
  Digest sizes;
  Digest contents;
  std::uint64_t shards = 0;
  for (const auto& catalog : program.catalogs) {
    for (const Shard& shard : *catalog->list) {
      const bool indexed = shard.offsets_id != 0 && shard.bytes;  // the ids of a scan's cache name no content
      names.add(has_siblings(shard.url) ? hash_of(file_name(shard.url)) : 0);
      for (const Shard& other : companions_of(shard))
        names.add(has_siblings(other.url) ? hash_of(file_name(other.url)) : 0);
      if (const Draw* draw = draw_of(shard)) names.add(Random::key(draw->count, draw->with_replacement));
      counts.add(shard.count);
      if (sizes.known()) sizes.add(size_of_file(shard));
      contents.add(indexed ? std::optional(shard.offsets_id) : std::nullopt);
      ++shards;
    }
  }
  const auto name_of = [](const Shard& shard) {
    return has_siblings(shard.url) ? quote(file_name(shard.url)) : "a stream";
  };
  return digests_.emplace(
      ShardDigests{cat(shards, " from ", name_of(program.catalogs.front()->list->front()), " to ",
                       name_of(program.catalogs.back()->list->back()), ", digest ", names.text()),
                   counts.text("samples"), sizes.text("bytes"), contents.text()});
}

}  // namespace wds::detail
