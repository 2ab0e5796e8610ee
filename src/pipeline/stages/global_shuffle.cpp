#include "core/errors.hpp"
#include "core/text.hpp"
#include "format/random_access.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/parts.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/runtime/unnumbered.hpp"
#include "wds/pipeline/sources.hpp"

namespace wds {
namespace detail {
namespace {

class GlobalShuffleCursor final : public Cursor {
 public:
  GlobalShuffleCursor(const Node& node, const Scope& scope, const GlobalShuffleOptions& options)
      : node_(node),
        shards_(shards_in(node, scope)),
        scope_(scope),
        log_(node, scope),
        samples_(
            shards_,
            {options.read, open_shards_in_all / (scope.rank_is_stream ? scope.world_size : scope.workers) + 1,
             scope.resources->options.io},
            may_skip(scope.resources->options)),
        share_(even_share(samples_.size(), options.remainder, scope)),
        order_(Random::key(scope.seed, scope.epoch, node.salt)) {
    if (node.facts.sources.at(0)->draws)
      throw UsageError(
          "global_shuffle() takes all shards, so a YAML spec cannot choose or resample them; use dataset()");
  }

  std::optional<Item> next(Access /*access*/) override {
    if (!std::exchange(has_started_, true) && scope_.stream == 0) report_damaged_shards();
    if (position() == share_.real + share_.padding) return std::nullopt;
    Item item{.seed = Random::key(scope_.key, position()),
              .real_samples = position() < share_.real ? 1U : 0U};
    std::vector<UnnumberedSample> unnumbered;
    try {
      const std::uint64_t number =
          permute((share_.first + position()) % samples_.size(), samples_.size(), order_);
      item.put(samples_.at(number, unnumbered, scope_.stop));
      if (position() >= share_.real) mark_padding(item, Unit::sample);
    } catch (const std::exception&) {
      item.put(Failure{current_error_at("in global_shuffle"), "global_shuffle"});
      item.status = Item::Status::failed;
    }
    if (position() < share_.real) report_unnumbered(node_, scope_, shards_->size() + position(), unnumbered);
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    return std::min(target, share_.real + share_.padding);
  }
  Length length() override {
    Length length = Length::exactly(share_.real + share_.padding);
    if (share_.padding > 0) length.padding = {{share_.real, share_.is_surplus}};
    return length;
  }

 private:
  static constexpr std::size_t open_shards_in_all = 128;

  /// No read would report what follows the damage that a scan met, or what a shard with no samples holds.
  void report_damaged_shards() {
    for (std::size_t i = 0; i < shards_->size(); ++i) {
      if (const std::exception_ptr error = scan_failure_of((*shards_)[i]))
        log_.record_loss(i, {Loss::Kind::shard}, {error});
      report_unnumbered(node_, scope_, i, samples_.unnumbered_if_empty(i, scope_.stop));
    }
  }

  const Node& node_;
  std::shared_ptr<const ShardList> shards_;
  Scope scope_;
  StageLog log_;
  RandomAccess samples_;
  EvenShare share_;
  std::uint64_t order_;
  bool has_started_ = false;
};

}  // namespace
}  // namespace detail

// To the checker it is three stages: it lists shards, splits their samples evenly and reads them.
Pipeline<Sample> global_shuffle(Shards shards, GlobalShuffleOptions options) {
  using namespace detail;
  return Pipeline<Sample>(extend(nullptr, [shards = std::move(shards),
                                           options = std::move(options)](StageList& stages) {
    stages.add({.role = Role::source, .source = std::make_shared<Source>(Source{shards, {Need::offsets}})});
    stages.add({.kind = "global_shuffle", .role = Role::split_evenly, .remainder = options.remainder});
    stages.add({.kind = "global_shuffle",
                .description = cat("global_shuffle(", name_of(options.remainder), ")"),
                .role = Role::read,
                .preserves = {.count = Preserves::Count::ratio},
                .output = Unit::sample,
                .open = open_with<GlobalShuffleCursor>(options),
                .shuffles = true,
                .can_fail = true,
                .timed_as = "global_shuffle",
                .read = options.read});
  }));
}

}  // namespace wds
