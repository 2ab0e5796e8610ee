#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "io/url.hpp"
#include "pipeline/program.hpp"
#include "pipeline/run.hpp"
#include "pipeline/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

using ShardWeight = std::function<double(const Shard&)>;

struct Urn {
  std::vector<Item> shards;
  std::vector<double> cumulative_weights{};  // empty for uniform draws
};

Urn fill_urn(const Node& node, const Scope& scope, const ShardWeight& weight) {
  Urn urn{collect_shards(node, scope)};
  if (urn.shards.empty())
    throw UsageError("resample() has no shards to draw from on this worker; remove the split before it");
  if (!weight) return urn;
  double total = 0;
  for (const Item& item : urn.shards) {
    const double own = weight(item.as<Shard>());
    if (!std::isfinite(own) || own < 0)
      throw UsageError(
          cat(shown(item.as<Shard>().url), ": its weight is ", own, "; give a finite one of 0 or more"));
    urn.cumulative_weights.push_back(total += own);
  }
  if (total == 0) throw UsageError("every shard's weight is 0; give at least one a positive weight");
  return urn;
}

class ResampleStage final : public Cursor {
 public:
  ResampleStage(const Node& node, const Scope& scope, const ShardWeight& weight)
      : urn_(scope.run->shared(node, scope, [&] { return fill_urn(node, scope, weight); })),
        context_(scope) {}

  std::optional<Item> next() override {
    Random random = context_.random(position());
    const std::vector<double>& weights = urn_->cumulative_weights;
    std::size_t drawn = 0;
    if (weights.empty()) {
      drawn = random.below(urn_->shards.size());
    } else {
      drawn = static_cast<std::size_t>(
          std::upper_bound(weights.begin(), weights.end() - 1, random.uniform(0, weights.back())) -
          weights.begin());
    }
    Item item = urn_->shards[drawn];
    item.seed = random.bits();
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override { return target; }

 private:
  std::shared_ptr<const Urn> urn_;
  Context context_;
};

}  // namespace

Step resample_step(ShardWeight weight) {
  return [weight = std::move(weight)](Program& program) {
    Flow& flow = program.flow;
    require_finite_shards(flow, "resample()");
    flow.by_rank = flow.by_worker = flow.resampled = flow.endless = true;
    flow.even = flow.equal_steps = flow.repeated = false;
    program.describe(weight ? "resample(weighted)" : "resample");
    program.add<ResampleStage>("resample", weight);
  };
}

}  // namespace wds::detail
