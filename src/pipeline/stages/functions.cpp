// The stages that run a function on each item: to change it, or to say whether it is kept.

#include "core/errors.hpp"
#include "core/text.hpp"
#include "format/index/key_hash.hpp"
#include "pipeline/plan/chain.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/stages/map_stage.hpp"

namespace wds::detail {
namespace {

void require_share(const char* stage, double share) {
  if (!(share >= 0 && share <= 1)) throw UsageError(cat(stage, "(", share, ") is no share; pass 0 to 1"));
}

MapStage user_function_stage(const std::string& name, std::optional<Unit> output, Work work) {
  return function_stage(name, output, [work = std::move(work)](Item& item, MapContext& context) {
    work(item, context.random);
  });
}

MapStage select_stage(const std::string& name, Work work) {
  MapStage stage = user_function_stage(name, std::nullopt, std::move(work));
  stage.preserves.count = Preserves::Count::unknown;
  stage.preserves.rows = true;
  stage.work.can_reject = true;
  return stage;
}

/// A filter by the hashes of the keys. An index holds those for the salt 0, so that they can be known unread.
class HeldOut final : public MapStage {
 public:
  HeldOut(Fold fold, std::uint64_t salt)
      : MapStage(select_stage(cat(fold.held ? "" : "not_", "held_out(", fold.share, ", ", salt, ")"),
                              [=](Item& item, Random&) {
                                if (!fold.keeps(hash_of_key(item.as<Sample>().key, salt)))
                                  item.status = Item::Status::rejected;
                              })),
        fold_(fold),
        salt_(salt) {
    settings = {{"stage", fold.held ? "held_out" : "not_held_out"}, {"share", fold.share}, {"salt", salt}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    chain.build(earlier);
    const Facts& facts = chain.facts();
    if (!chain.setup.splits_folds || !facts.can_split_folds || !is_in_index(facts))
      return chain.append(shared_from_this());
    const auto folds = std::make_shared<Folds>(facts.sources.at(0)->folds.get(), fold_);
    for (const auto& source : facts.sources) {
      source->folds = folds;
      source->options.need = Need::offsets;
    }
  }

  void derive(const Facts& before, Facts& facts) const override {
    if (!is_in_index(before)) return;
    facts.origin = Origin::each_key;
    facts.folds = std::make_shared<Folds>(before.folds.get(), fold_);
  }

 private:
  bool is_in_index(const Facts& before) const { return salt_ == 0 && before.origin == Origin::each_key; }

  Fold fold_;
  std::uint64_t salt_;
};

}  // namespace

MapStage function_stage(const std::string& name, std::optional<Unit> output,
                        std::function<void(Item&, MapContext&)> function) {
  auto work = [name, output, function = std::move(function)](Item& item, MapContext& context) {
    const bool of_sample = context.input == Unit::sample;
    Sample origin;
    if (of_sample)
      origin = {
          .key = item.as<Sample>().key, .url = item.as<Sample>().url, .offset = item.as<Sample>().offset};
    try {
      function(item, context);
    } catch (const std::exception&) {
      rethrow_at(cat(of_sample ? origin.place() + ", " : "", "in ", name));
    }
    const Unit unit = output.value_or(context.input);
    if (of_sample && unit == Unit::sample) {
      auto& sample = item.as<Sample>();
      if (sample.key.empty()) sample.key = std::move(origin.key);
      if (sample.url.empty()) sample.offset = origin.offset;
      if (sample.url.empty()) sample.url = std::move(origin.url);
    }
    reconcile_padding(item, unit);
  };
  return {name, {.work = std::move(work), .can_fail = true}, output};
}

Step map_step(const std::string& name, Unit output, Work work) {
  return step_of(user_function_stage(name, output, std::move(work)));
}

Step device_map_step(Work work, std::function<void()> on_epoch_start) {
  MapStage stage = user_function_stage("map", Unit::other, std::move(work));
  stage.work.fills_device = true;
  stage.work.on_epoch_start = std::move(on_epoch_start);
  return step_of(std::move(stage));
}

Step select_step(const std::string& name, Work work) { return step_of(select_stage(name, std::move(work))); }

Step rsample_step(double probability) {
  require_share("rsample", probability);
  MapStage stage = select_stage(cat("rsample(", probability, ")"), [probability](Item& item, Random& random) {
    if (!random.chance(probability)) item.status = Item::Status::rejected;
  });
  stage.settings = {{"stage", "rsample"}, {"probability", probability}};
  return step_of(std::move(stage));
}

Step held_out_step(double share, std::uint64_t salt, bool held) {
  require_share("held_out", share);
  return step_of(HeldOut({share, held}, salt));
}

}  // namespace wds::detail
