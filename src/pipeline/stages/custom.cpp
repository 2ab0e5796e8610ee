#include <algorithm>
#include <deque>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Runs a stage of the user's, which sees padding in place of a gap, or nothing.
class CustomCursor final : public Stage {
 public:
  CustomCursor(const Node& own, const Scope& where, const OpenCustom& open, StageOptions options)
      : Stage(own, where),
        log_(StageLog::of_labels(node, scope)),
        filler_(*node.inputs[0], scope),
        keeps_count_(options.keeps_count),
        custom_(open(std::make_unique<UsersInput>(*this), scope)) {}

  std::optional<Item> next(Access access) override {
    access_ = std::min(access, Access::in_order);
    Item item{.seed = Random::key(scope.key, position())};
    const bool gave = custom_.next(item);
    // A stage that seeks in its input may have its own way to know what it holds.
    if (keeps_count_ && !has_sought_ && gave == waiting_.empty()) {
      throw UsageError(cat("the ", node.spec.kind, " has keeps_count, but gave ", gave ? "more" : "fewer",
                           " items than it took; give one for each, or leave keeps_count out"));
    }
    if (!gave) return std::nullopt;
    if (met_new_gap_ && has_looked_ahead_) log_.refuse_to_guess();
    if (!waiting_.empty()) inherit_padding(item);
    if (node.facts.unit == Unit::sample) item.as<Sample>().fields.unshare();
    if (node.facts.unit == Unit::batch) item.as<Batch>().fields.unshare();
    reconcile_padding(item, node.facts.unit);
    if (item.real_samples == 0 && has_padded_ && !node.facts.pads_gaps) item.status = Item::Status::gap;
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    access_ = std::min(access, Access::in_order);
    return custom_.seek ? custom_.seek(target) : discard(position(), target, access);
  }

  Length length() override { return keeps_count_ ? input.length() : Length(); }

 private:
  class UsersInput final : public Pull {
   public:
    explicit UsersInput(CustomCursor& cursor) : cursor_(cursor) {}
    std::optional<Item> next() override { return cursor_.pull(); }
    std::uint64_t seek(std::uint64_t target) override {
      cursor_.waiting_.clear();
      cursor_.has_sought_ = true;
      cursor_.log_.record(cursor_.input.seek(target, cursor_.access_), 0, 0);
      return cursor_.input.position();
    }

   private:
    CustomCursor& cursor_;
  };

  std::optional<Item> pull() {
    while (std::optional<Item> item = input.next(access_)) {
      const std::uint64_t number = input.position() - 1;
      const bool is_gap = item->status == Item::Status::gap;
      if ((is_gap || item->missing_rows) && !log_.was_incomplete_before(number, *item)) {
        // Only a stage that answers each item before it takes the next cannot have moved others for this one.
        if (!keeps_count_) log_.refuse_to_guess();
        met_new_gap_ = true;
      }
      log_.record(number, 0);
      if (is_gap && !node.facts.pads_gaps && !keeps_count_ && !custom_.seek) continue;
      if (is_gap) filler_.fill(*item);
      has_padded_ = has_padded_ || is_gap;
      has_looked_ahead_ = has_looked_ahead_ || !waiting_.empty();
      if (keeps_count_) waiting_.push_back(item->real_samples);
      return item;
    }
    return std::nullopt;
  }

  /// An item that the stage has made afresh stands for the oldest input that has had no output yet. One that
  /// it hands on, perhaps in another order, still carries its own mark.
  void inherit_padding(Item& item) {
    const Sample* sample = node.facts.unit == Unit::sample ? &item.as<Sample>() : nullptr;
    const Batch* batch = node.facts.unit == Unit::batch ? &item.as<Batch>() : nullptr;
    auto origin = waiting_.end();
    if ((sample != nullptr && !sample->url.empty()) || (batch != nullptr && batch->size() > 0)) {
      const bool is_padding = sample != nullptr ? sample->padding : batch->real_size() == 0;
      origin = std::ranges::find_if(waiting_, [&](std::uint32_t real) { return (real == 0) == is_padding; });
    }
    if (origin == waiting_.end()) origin = waiting_.begin();
    item.real_samples = *origin;
    waiting_.erase(origin);
  }

  StageLog log_;
  GapFiller filler_;
  bool keeps_count_;
  Access access_ = Access::in_order;
  std::deque<std::uint32_t> waiting_;  // The real samples in each input that has had no output yet.
  bool has_looked_ahead_ = false;
  bool has_sought_ = false;
  bool has_padded_ = false;
  bool met_new_gap_ = false;
  Custom custom_;
};

}  // namespace

Step custom_step(const std::string& name, Unit output, StageOptions options, OpenCustom open) {
  return step_of(
      {.kind = "stage " + printable(name),
       .description = cat("stage(", printable(name), ")"),
       .preserves = {.count = options.keeps_count ? Preserves::Count::same : Preserves::Count::unknown,
                     .reads_to_end = options.keeps_count},
       .output = output,
       .open = open_with<CustomCursor>(std::move(open), options),
       .timed_as = printable(name)});
}

}  // namespace wds::detail
