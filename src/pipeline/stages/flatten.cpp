#include "pipeline/program.hpp"
#include "pipeline/run.hpp"

namespace wds::detail {
namespace {

/// Gives out the parts of each item. A landmark is {output number, input number}, at an item's first part.
class FlattenStage final : public Cursor {
 public:
  FlattenStage(const Node& node, const Scope& scope, Scatter scatter)
      : upstream_(Stream::before(node, scope)),
        track_(scope.run->track(node, scope)),
        scatter_(std::move(scatter)),
        unit_(node.flow.unit),
        undoes_groups_(node.upstream->flow.equal_groups || node.upstream->flow.unit == Unit::batch) {}

  std::optional<Item> next() override {
    while (used_ == parts_.size()) {
      track_->add({position(), upstream_.position()});
      const std::optional<Item> whole = upstream_.next();
      if (!whole) return std::nullopt;
      parts_ = scatter_(*whole);
      used_ = 0;
      for (std::size_t i = 0; i < parts_.size(); ++i) {
        parts_[i].seed = Random::key(whole->seed, i);
        parts_[i].real_samples = whole->real_samples > 0 ? 1 : 0;
        parts_[i].past_a_shard = whole->past_a_shard;
        reconcile_padding(parts_[i], unit_);
      }
    }
    return std::move(parts_[used_++]);
  }

  std::uint64_t seek(std::uint64_t target) override {
    const auto mark = track_->at_or_before(target, 2);
    if (!mark || (*mark)[0] <= position()) return discard(position(), target);
    used_ = parts_.size();
    upstream_.seek((*mark)[1]);
    return discard((*mark)[0], target);
  }

  Length length() override { return undoes_groups_ ? Length{upstream_.length().rows} : Length(); }

 private:
  Stream upstream_;
  std::shared_ptr<Track> track_;
  Scatter scatter_;
  Unit unit_;
  bool undoes_groups_;
  std::vector<Item> parts_;
  std::size_t used_ = 0;
};

}  // namespace

Step flatten_step(std::string name, Unit output, Scatter scatter) {
  return [name = std::move(name), output, scatter = std::move(scatter)](Program& program) {
    program.settle();
    program.fill_holes();
    Flow& flow = program.flow;
    // Undoing batches of a fixed size gives every rank as many items as went into them.
    if (!std::exchange(flow.equal_groups, false)) flow.lose_count(name);
    if (flow.merged) flow.tie_to_world_size(name + " comes after the streams are merged");
    flow.data_dependent = true;
    flow.unit = output;
    flow.grouped = output == Unit::batch;
    program.describe(name);
    program.add<FlattenStage>("flatten", scatter);
  };
}

Step unbatched_step() {
  return flatten_step("unbatched", Unit::sample, [](const Item& whole) {
    const Batch& batch = whole.as<Batch>();
    std::vector<Item> parts(batch.size());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      Sample sample = batch.sample(i);
      // A row that stayed a view would pin its whole batch for as long as a shuffle holds it.
      for (Field& field : sample.fields) {
        if (field.value.kind() == Value::Kind::array) field.value = field.value.clone();
      }
      parts[i].put(std::move(sample));
    }
    return parts;
  });
}

}  // namespace wds::detail
