#include "format/view/view_step.hpp"

#include "format/view/view_reader.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"

namespace wds::detail {
namespace {

std::uint64_t digest_of_input(const ShardList& shards) {
  std::uint64_t digest = 0;
  for (const Shard& shard : shards) {
    const ViewPart* part = view_of(shard);
    digest = Random::key(digest, hash_of(shard.url), shard.count.value_or(0), shard.offsets_id, shard.begin,
                         shard.end.value_or(UINT64_MAX), part != nullptr ? part->weights.hash : 0);
    for (const Shard& companion : companions_of(shard)) digest = Random::key(digest, companion.offsets_id);
  }
  return digest;
}

}  // namespace

void ViewStep::apply(ShardList& shards, Opener& opener, bool random) const {
  const std::optional<AddedFields> late = late_fields(random);
  const std::uint64_t input = Random::key(digest_of_input(shards), late.has_value());
  std::unique_lock lock(cache->mutex);
  auto parts = cache->input == input ? cache->parts : nullptr;
  if (!parts) {
    lock.unlock();  // Working it out calls functions of the user's.
    parts = std::make_shared<const std::vector<ViewPart>>(work_out(shards, opener, random));
    lock.lock();
    cache->input = input;
    cache->parts = parts;
  }
  lock.unlock();
  for (std::size_t i = 0; i < shards.size(); ++i) {
    Shard& shard = shards[i];
    ViewPart part = (*parts)[i];
    if (const ViewPart* earlier = view_of(shard))
      part.fields.insert(part.fields.begin(), earlier->fields.begin(), earlier->fields.end());
    if (late) part.fields.push_back(*late);
    shard.begin = 0;
    shard.end.reset();
    own_ties(shard).view = std::make_shared<const ViewPart>(std::move(part));
  }
}

Members::Members(Opener& opener, const Shard& shard) {
  throw_if_stopped(opener.stop());
  if (const std::exception_ptr failure = scan_failure_of(shard)) std::rethrow_exception(failure);
  if (draw_of(shard) != nullptr || shard.count > UINT32_MAX) {
    throw UsageError(shown(shard.url) +
                     ": a view cannot be made of shards that a YAML spec chooses or resamples, or that have "
                     "over 4 billion samples; name the shards themselves");
  }
  OffsetTable offsets(opener, shard);
  key_hashes = offsets.key_hashes();
  contents = digest_of(offsets.all());
  if (view_of(shard) != nullptr) {
    weights = ViewReader(opener, shard, 0).weights(offsets);
    return;
  }
  weights.resize(key_hashes.size());
  for (std::uint64_t number = shard.begin; number < shard.end.value_or(weights.size()); ++number)
    weights[number] = 1;
}

}  // namespace wds::detail
