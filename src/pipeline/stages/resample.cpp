#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/url.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

using ShardWeight = std::function<double(const Shard&)>;

struct WeightedShards {
  std::vector<Item> shards;
  std::vector<double> cumulative_weights{};  // Empty for uniform draws.
};

WeightedShards weigh_shards(const Node& node, const Scope& scope, const ShardWeight& weight) {
  WeightedShards all{collect_shards(node, scope)};
  if (all.shards.empty())
    throw UsageError("resample() has no shards to draw from on this worker; remove the split before it");
  if (!weight) return all;
  double total = 0;
  for (const Item& item : all.shards) {
    const double own = weight(item.as<Shard>());
    if (!std::isfinite(own) || own < 0)
      throw UsageError(
          cat(shown(item.as<Shard>().url), ": its weight is ", own, "; give a finite one of 0 or more"));
    all.cumulative_weights.push_back(total += own);
  }
  if (total == 0) throw UsageError("every shard's weight is 0; give at least one a positive weight");
  return all;
}

class ResampleCursor final : public Cursor {
 public:
  ResampleCursor(const Node& node, const Scope& scope, ShardWeight weight)
      : node_(node),
        scope_(scope),
        weight_(std::move(weight)),
        periods_(node, scope),
        progress_(node, scope) {
    use_shards_of(periods_.all().back());
  }

  std::optional<Item> next(Access /*access*/) override {
    use_shards_of(periods_.at(position()));
    progress_.gave(position());
    Random random = scope_.random(position());
    const std::vector<double>& weights = all_->cumulative_weights;
    std::size_t drawn = 0;
    if (weights.empty()) {
      drawn = random.below(all_->shards.size());
    } else {
      drawn = static_cast<std::size_t>(
          std::upper_bound(weights.begin(), weights.end() - 1, random.uniform(0, weights.back())) -
          weights.begin());
    }
    Item item = all_->shards[drawn];
    item.seed = random.bits();
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    return progress_.sought(target, target);
  }

 private:
  /// The draws from before shards were added stay as they were.
  void use_shards_of(const Period& period) {
    if (all_ && scope_.known_changes == period.ended_by) return;
    scope_.known_changes = period.ended_by;
    all_ = scope_.resources->shared(node_, scope_,
                                    [&](const Scope& own) { return weigh_shards(node_, own, weight_); });
  }

  const Node& node_;
  Scope scope_;
  ShardWeight weight_;
  Periods periods_;
  ProgressLog progress_;
  std::shared_ptr<const WeightedShards> all_;
};

class Resample final : public Stage {
 public:
  explicit Resample(ShardWeight weight) : Stage("resample", {}), weight_(std::move(weight)) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"weighted", weight_ != nullptr}};
  }

  void derive(const Facts& before, Facts& facts) const override {
    before.require_end(kind);
    facts.partition = {.ranks = Partition::Ranks::split,
                       .workers = Partition::Workers::split,
                       .method = Partition::Method::resampled};
    facts.steps = Steps::endless;
    facts.repeats = 0;
    facts.is_whole_pass = false;
    facts.values_drawn_by = name(facts);
    for (const auto& source : facts.sources) source->is_resampled = true;
  }

  void demand(const Node& node, Demand& demand) const override { demand.takes_new_shards = &node; }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<ResampleCursor>(node, scope, weight_);
  }

  std::optional<std::uint64_t> accept_shards(const Node& node, Continuation& run) const override {
    run.keep_old_outputs(node, node.identity);
    return std::nullopt;
  }

 private:
  ShardWeight weight_;
};

}  // namespace

Step resample_step(ShardWeight weight) { return step_of(Resample(std::move(weight))); }

}  // namespace wds::detail
