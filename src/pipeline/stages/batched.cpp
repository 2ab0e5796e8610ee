#include <algorithm>

#include "core/text.hpp"
#include "pipeline/groups.hpp"
#include "pipeline/maps.hpp"
#include "pipeline/stand_in.hpp"

namespace wds::detail {
namespace {

class GroupStage final : public Cursor {
 public:
  GroupStage(const Node& node, const Scope& scope, std::size_t size, LastBatch last)
      : upstream_(*node.upstream, with_batch_size(scope_before(node, scope), size)),
        stand_in_(node, scope),
        size_(size),
        last_(last) {}

  std::optional<Item> next() override {
    std::vector<Item> parts;
    while (parts.size() < size_) {
      std::optional<Item> item = upstream_.next();
      if (!item) break;
      parts.push_back(std::move(*item));
    }
    if (batches_in(parts.size()) == 0) return std::nullopt;

    const auto good = std::find_if(parts.begin(), parts.end(),
                                   [](const Item& part) { return part.status == Item::Status::present; });
    const Item* neighbour = good == parts.end() ? nullptr : &*good;
    for (Item& part : parts) {
      if (part.status == Item::Status::hole) stand_in_.fill(part, neighbour);
    }
    return group_of(std::move(parts));
  }

  std::uint64_t seek(std::uint64_t target) override {
    const std::uint64_t most = std::numeric_limits<std::int64_t>::max() / size_;
    return batches_in(upstream_.seek(std::min(target, most) * size_));
  }

  Length length() override {
    const Length items = upstream_.length();
    if (!items.count) return {};
    const std::uint64_t batches = batches_in(*items.count);
    return {batches, items.exact, std::min(*items.count, batches * size_)};
  }

 private:
  static Scope with_batch_size(Scope scope, std::size_t size) {
    scope.batch_size = size;
    return scope;
  }

  std::uint64_t batches_in(std::uint64_t items) const {
    return items / size_ + (last_ == LastBatch::keep && items % size_ != 0 ? 1 : 0);
  }

  Stream upstream_;
  StandIn stand_in_;
  std::size_t size_;
  LastBatch last_;
};

}  // namespace

Item group_of(std::vector<Item> parts) {
  Item group{.seed = Random::key(parts.front().seed, parts.size()), .real_samples = 0};
  for (const Item& part : parts) {
    group.real_samples += part.real_samples;
    group.past_a_shard = group.past_a_shard || part.past_a_shard;
  }
  group.put(std::move(parts));
  return group;
}

void add_collate(Program& program, Unit output, Gather gather) {
  program.flow.unit = output;
  add_map(program, {.kind = "collate",
                    .work =
                        [gather = std::move(gather)](Item& item, Bench& bench) {
                          gather(item.take<std::vector<Item>>(), item, bench.options.batch_memory);
                        },
                    .skippable = false});
}

Gather gather_samples(Padding padding) {
  return
      [padding = std::move(padding)](const std::vector<Item>& parts, Item& whole, const Allocator& allocate) {
        whole.put(collate(take_all<Sample>(parts), padding, allocate));
      };
}

Step group_step(const std::string& name, std::size_t size, LastBatch last, Unit output, Gather gather) {
  require_positive(name.c_str(), size);
  return [=, gather = std::move(gather)](Program& program) {
    program.settle();
    Flow& flow = program.flow;
    const std::string text = last == LastBatch::keep ? name : name + "_dropping_last";
    if (flow.per_stream) {
      const unsigned workers = flow.streams / program.world_size();
      if (size % workers != 0) flow.tie_to_world_size("the global batch size is no multiple of the streams");
      if (last == LastBatch::drop && !flow.equal_steps && !flow.endless)
        flow.tie_to_world_size("ranks drop their last batches unequally");
      program.describe(text, size);
    } else {
      program.describe(cat(text, "(", size, ")"));
    }
    flow.unit = Unit::other;
    // Short last batches of uneven passes would make ranks differ after a later with_epoch.
    flow.equal_groups = flow.equal_steps || flow.endless || last == LastBatch::drop;
    flow.grouped = true;
    flow.holes = flow.per_stream = false;
    program.add<GroupStage>("batched", size, last);
    add_collate(program, output, gather);
  };
}

Step batched_step(std::size_t size, Padding padding, LastBatch last) {
  return group_step("batched", size, last, Unit::batch, gather_samples(std::move(padding)));
}

}  // namespace wds::detail
