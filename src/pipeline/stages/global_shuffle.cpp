#include "format/random_access.hpp"
#include "pipeline/even_share.hpp"
#include "pipeline/run.hpp"
#include "wds/pipeline/sources.hpp"

namespace wds {
namespace detail {
namespace {

class GlobalShuffleStage final : public Cursor {
 public:
  GlobalShuffleStage(const Node& node, const Scope& scope, const GlobalShuffleOptions& options)
      : scope_(scope),
        samples_(node.flow.catalogs[0]->list,
                 {options.read, open_shards_in_all / scope.workers + 1, scope.run->options.io}, scope.stop),
        share_(even_share(samples_.size(), options.remainder, scope)),
        order_(Random::key(scope.seed, scope.epoch, node.salt)) {
    if (node.flow.catalogs[0]->draws)
      throw UsageError(
          "global_shuffle() takes all shards, so a YAML spec cannot choose or resample them; use dataset()");
  }

  std::optional<Item> next() override {
    if (position() == share_.real + share_.padding) return std::nullopt;
    Item item{.seed = Random::key(scope_.key, position()), .past_a_shard = true};
    try {
      item.put(samples_.at(permute((share_.first + position()) % samples_.size(), samples_.size(), order_)));
      if (position() >= share_.real) mark_padding(item, Unit::sample);
    } catch (const std::exception&) {
      scope_.run->tolerate(std::current_exception(), "global_shuffle", false, scope_.probe);
      item.status = Item::Status::hole;
    }
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override { return std::min(target, share_.real + share_.padding); }
  Length length() override { return Length::exactly(share_.real + share_.padding); }

 private:
  static constexpr std::size_t open_shards_in_all = 128;

  Scope scope_;
  RandomAccess samples_;
  EvenShare share_;
  std::uint64_t order_;
};

}  // namespace
}  // namespace detail

Pipeline<Sample> global_shuffle(Shards shards, GlobalShuffleOptions options) {
  using namespace detail;
  return Pipeline<Sample>(
      extend(nullptr, [shards = std::move(shards), options = std::move(options)](Program& program) {
        Flow& flow = program.flow;
        program.add_catalog({shards, {Need::offsets, options.read}});
        flow.unit = Unit::sample;
        flow.keeps_slots = true;
        note_even_split(program, "global_shuffle", options.remainder);
        program.may_fail();
        program.add<GlobalShuffleStage>("global_shuffle", options).tally =
            std::make_shared<Tally>("global_shuffle");
      }));
}

}  // namespace wds
