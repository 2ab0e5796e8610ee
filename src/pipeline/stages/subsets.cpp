// The stages that keep some items: by place, by chance or by key.

#include "core/text.hpp"
#include "pipeline/program.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

struct Slice {
  std::uint64_t start;
  std::optional<std::uint64_t> stop;
  std::uint64_t step;

  /// How many of an input of that length it takes.
  std::uint64_t share_of(std::uint64_t items) const {
    items = std::min(items, stop.value_or(items));
    return items > start ? (items - start - 1) / step + 1 : 0;
  }
};

class SliceStage final : public Cursor {
 public:
  SliceStage(const Node& node, const Scope& scope, Slice slice)
      : upstream_(Stream::before(node, scope)),
        slice_(slice),
        most_(slice.share_of(std::numeric_limits<std::int64_t>::max())),
        endless_input_(node.upstream->flow.endless) {}

  std::optional<Item> next() override {
    if (position() >= most_) return std::nullopt;
    upstream_.seek(slice_.start + position() * slice_.step);
    return upstream_.next();
  }

  std::uint64_t seek(std::uint64_t target) override {
    target = std::min(target, most_);
    return target == 0 ? 0 : slice_.share_of(upstream_.seek(slice_.start + (target - 1) * slice_.step + 1));
  }

  Length length() override {
    if (endless_input_) return slice_.stop ? Length::exactly(most_) : Length();
    const Length all = upstream_.length();
    return all.count ? Length{slice_.share_of(*all.count), all.exact} : Length();
  }

 private:
  Stream upstream_;
  Slice slice_;
  std::uint64_t most_;
  bool endless_input_;
};

void require_share(const char* stage, double share) {
  if (!(share >= 0 && share <= 1)) throw UsageError(cat(stage, "(", share, ") is no share; pass 0 to 1"));
}

}  // namespace

Step slice_step(std::uint64_t start, std::optional<std::uint64_t> stop, std::uint64_t step) {
  if (step == 0) throw UsageError("slice() cannot take steps of 0; pass 1 or more");
  return [=](Program& program) {
    program.settle();
    Flow& flow = program.flow;
    if (flow.unit == Unit::shard && flow.even) flow.lose_count("slice on shards");
    if (flow.merged) flow.tie_to_world_size("slice comes after the streams are merged");
    if (stop && std::exchange(flow.endless, false))
      flow.equal_steps = flow.keeps_slots = flow.unit != Unit::shard;
    flow.equal_groups = flow.equal_groups && flow.equal_steps;
    program.describe(cat("slice(", start, ":", stop ? cat(*stop) : "", ":", step, ")"));
    program.add<SliceStage>("slice", Slice{start, stop, step}).keeps_items = true;
  };
}

Step rsample_step(double probability) {
  require_share("rsample", probability);
  return select_step(cat("rsample(", probability, ")"), [probability](Item& item, Random& random) {
    if (!random.chance(probability)) item.status = Item::Status::dropped;
  });
}

Step held_out_step(double share, std::uint64_t salt, bool held) {
  require_share("held_out", share);
  return select_step(cat(held ? "" : "not_", "held_out(", share, ", ", salt, ")"), [=](Item& item, Random&) {
    if (Random(hash_of(item.as<Sample>().key, salt)).chance(share) != held)
      item.status = Item::Status::dropped;
  });
}

}  // namespace wds::detail
