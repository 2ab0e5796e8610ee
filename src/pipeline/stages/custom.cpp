#include "core/text.hpp"
#include "pipeline/program.hpp"

namespace wds::detail {
namespace {

class CustomStage final : public Cursor {
 public:
  CustomStage(const Node& node, const Scope& scope, const OpenCustom& open, StageOptions options)
      : upstream_(Stream::before(node, scope)),
        context_(scope),
        unit_(node.flow.unit),
        options_(options),
        custom_(open(std::make_unique<Input>(*this), context_)) {}

  std::optional<Item> next() override {
    Item item{.seed = Random::key(context_.key, position())};
    if (!custom_.next(item)) return std::nullopt;
    item.past_a_shard = past_a_shard_;
    if (unit_ == Unit::other && options_.keeps_count) item.real_samples = last_real_samples_;
    reconcile_padding(item, unit_);
    return item;
  }

  std::uint64_t seek(std::uint64_t target) override {
    return custom_.seek ? custom_.seek(target) : discard(position(), target);
  }
  Length length() override { return options_.keeps_count ? upstream_.length() : Length(); }

 private:
  class Input final : public Pull {
   public:
    explicit Input(CustomStage& stage) : stage_(stage) {}

    std::optional<Item> next() override {
      std::optional<Item> item = stage_.upstream_.next();
      if (item) {
        stage_.past_a_shard_ = stage_.past_a_shard_ || item->past_a_shard;
        stage_.last_real_samples_ = item->real_samples;
      }
      return item;
    }
    std::uint64_t seek(std::uint64_t position) override { return stage_.upstream_.seek(position); }

   private:
    CustomStage& stage_;
  };

  Stream upstream_;
  Context context_;
  Unit unit_;
  StageOptions options_;
  bool past_a_shard_ = false;
  std::uint32_t last_real_samples_ = 1;
  Custom custom_;
};

}  // namespace

Step custom_step(const std::string& name, Unit output, StageOptions options, OpenCustom open) {
  return [name = printable(name), output, options, open = std::move(open)](Program& program) {
    program.settle();
    program.fill_holes();
    Flow& flow = program.flow;
    if (!options.keeps_count) flow.lose_count("the stage " + name);
    if (flow.merged) flow.tie_to_world_size(cat("the stage ", name, " comes after the streams are merged"));
    flow.data_dependent = true;
    flow.grouped = output == Unit::batch || (flow.grouped && options.keeps_count);
    flow.equal_groups = false;
    flow.unit = output;
    program.describe(cat("stage(", name, ")"));
    program.add<CustomStage>("stage " + name, open, options).tally = std::make_shared<Tally>(name);
  };
}

}  // namespace wds::detail
