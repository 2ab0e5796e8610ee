// The stages that run a function on each item: to change it, or to say whether it is kept.

#include "core/errors.hpp"
#include "core/text.hpp"
#include "format/index/key_hash.hpp"
#include "pipeline/runtime/map_context.hpp"
#include "pipeline/runtime/padding.hpp"

namespace wds::detail {
namespace {

void require_share(const char* stage, double share) {
  if (!(share >= 0 && share <= 1)) throw UsageError(cat(stage, "(", share, ") is no share; pass 0 to 1"));
}

StageSpec user_function_spec(const std::string& name, std::optional<Unit> output, Work work) {
  return function_spec(name, output, [work = std::move(work)](Item& item, MapContext& context) {
    work(item, context.random);
  });
}

StageSpec select_spec(const std::string& name, Work work) {
  StageSpec spec = user_function_spec(name, std::nullopt, std::move(work));
  spec.preserves.count = Preserves::Count::unknown;
  spec.preserves.rows = true;
  spec.can_reject = true;
  return spec;
}

}  // namespace

StageSpec function_spec(const std::string& name, std::optional<Unit> output,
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
  return {.kind = name,
          .description = name,
          .preserves = Preserves::all_but_values(),
          .output = output,
          .map = Map{std::move(work)},
          .can_fail = true};
}

Step map_step(const std::string& name, Unit output, Work work) {
  return step_of(user_function_spec(name, output, std::move(work)));
}

Step select_step(const std::string& name, Work work) { return step_of(select_spec(name, std::move(work))); }

Step rsample_step(double probability) {
  require_share("rsample", probability);
  return select_step(cat("rsample(", probability, ")"), [probability](Item& item, Random& random) {
    if (!random.chance(probability)) item.status = Item::Status::rejected;
  });
}

Step held_out_step(double share, std::uint64_t salt, bool held) {
  require_share("held_out", share);
  const Fold fold{share, held};
  StageSpec spec =
      select_spec(cat(held ? "" : "not_", "held_out(", share, ", ", salt, ")"), [=](Item& item, Random&) {
        if (!fold.keeps(hash_of_key(item.as<Sample>().key, salt))) item.status = Item::Status::rejected;
      });
  if (salt == 0) spec.fold = fold;  // An index holds only these hashes.
  return step_of(std::move(spec));
}

}  // namespace wds::detail
