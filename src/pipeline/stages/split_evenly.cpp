#include "core/parallel.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "pipeline/runtime/even_split.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/shard_items.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// The shards of a pass, which all streams share.
struct ShardsOfPass {
  std::vector<Item> items;
  Layout layout{};
};

class SplitEvenly final : public Stage {
 public:
  explicit SplitEvenly(Remainder remainder) : Stage("split_evenly", {}), remainder_(remainder) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"remainder", name_of(remainder_)}};
  }

  void derive(const Facts& before, Facts& facts) const override {
    before.require_end(name(facts));
    facts.split_evenly(remainder_, kind);
    facts.origin = Origin::each_key;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    const auto pass =
        scope.resources->shared(node, scope, [&](const Scope& own) { return lay_out(node, own); });
    if (const std::uint64_t total = pass->layout.total();
        scope.rank_is_stream && scope.part == 0 && total < scope.world_size) {
      scope.resources->warn_once(node.name(),
                                 cat("a source has ", total, " samples for ", scope.world_size,
                                     " streams, so some streams get none of it and it falls short "
                                     "of its share; resample it, or use fewer streams"));
    }
    const auto samples_of = [&, folds = node.facts.sources.at(0)->folds](std::size_t number) {
      const Shard& shard = pass->items[number].as<Shard>();
      return folds ? folds
                         ->members_in(shard, scope.resources->view_draw(scope.epoch),
                                      scope.resources->options.io, scope.stop)
                         .value()
                   : selection_of(shard);
    };
    return open_pieces(even_pieces(pass->layout, samples_of, remainder_, scope),
                       [&](std::size_t number) { return pass->items[number]; });
  }

 private:
  ShardsOfPass lay_out(const Node& node, const Scope& scope) const {
    constexpr std::size_t readers = 16;  // Fetching a shard's hashes is mostly waiting.
    ShardsOfPass pass{collect_shards(node, scope)};
    Folds* const folds = node.facts.sources.at(0)->folds.get();
    std::vector<std::uint64_t> counts(pass.items.size());
    parallel_for(counts.size(), folds != nullptr ? readers : 1, [&](std::size_t i) {
      const Shard& shard = pass.items[i].as<Shard>();
      if (!shard.count)
        throw UsageError(shown(shard.url) +
                         ": split_evenly needs this shard's count; set it where the shard is made");
      const auto count = folds != nullptr ? folds->count_in(shard, scope.resources->view_draw(scope.epoch),
                                                            scope.resources->options.io, scope.stop)
                                          : samples_in(shard);
      if (!count) Folds::fail_without_hashes(shard);
      counts[i] = *count;
    });
    for (const std::uint64_t count : counts) pass.layout.add(count);
    // Otherwise the samples that are dropped would always be some shard's last ones.
    if (remainder_ == Remainder::drop && node.facts.shuffled && pass.layout.total() > 0)
      pass.layout.rotation =
          Random(Random::key(scope.seed, scope.epoch, node.salt)).below(pass.layout.total());
    return pass;
  }

  Remainder remainder_;
};

}  // namespace

Step split_evenly_step(Remainder remainder) { return step_of(SplitEvenly(remainder)); }

}  // namespace wds::detail
