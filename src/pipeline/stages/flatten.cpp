#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Gives out the parts of each item.
class FlattenCursor final : public UnaryCursor {
 public:
  FlattenCursor(const Node& own, const Scope& where, Scatter scatter, std::optional<std::uint64_t> ratio)
      : UnaryCursor(own, where),
        log_(node, scope),
        filler_(*node.inputs[0], scope),
        scatter_(std::move(scatter)),
        ratio_(ratio) {}

  std::optional<Item> next(Access access) override {
    while (used_ == parts_.size()) {
      std::optional<Item> whole = input.next(access);
      if (!whole) return std::nullopt;
      ratio_ ? take_apart(*whole, *ratio_) : take_apart(input.position() - 1, *whole);
    }
    return std::move(parts_[used_++]);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    if (const std::uint64_t ratio = ratio_.value_or(0); ratio > 0 && target / ratio > input.position()) {
      used_ = parts_.size();
      return discard(input.seek(target / ratio, access) * ratio, target, access);
    }
    const std::optional<Boundary> shortcut = log_.take_shortcut(input, target, access);
    if (shortcut) used_ = parts_.size();
    return replay(shortcut ? shortcut->output : position(), target, access, log_.saved());
  }

  Length length() override {
    const Length wholes = input.length();
    if (!ratio_) return {wholes.rows, wholes.exact};
    if (!wholes.count) return {};
    const std::uint64_t ratio = *ratio_;
    Length parts{*wholes.count * ratio, wholes.exact};
    for (const PaddingPlace& place : wholes.padding) {
      for (std::uint64_t i = 0; i < ratio; ++i)
        parts.padding.push_back({place.position * ratio + i, place.is_surplus});
    }
    return parts;
  }

 private:
  void take_apart(std::uint64_t number, Item& whole) {
    const bool rows_in_place = node.input_facts().rows != Rows::unknown;
    const bool knows_gaps = whole.missing_rows && rows_in_place;
    const bool is_gap = log_.is_lost(number, whole) && !knows_gaps;
    if (is_gap && whole.status == Item::Status::gap && node.facts.pads_gaps) filler_.fill(whole);
    if (!is_gap && whole.missing_rows && !rows_in_place && !log_.was_incomplete_before(number, whole))
      log_.refuse_to_guess();

    parts_ = whole.status == Item::Status::present ? scatter_(whole) : std::vector<Item>();
    for (Item& part : parts_) finish_part(part, whole);
    restore_places(whole);
    const Item gap{.status = Item::Status::gap};
    for (const std::size_t row : knows_gaps ? *whole.missing_rows : std::vector<std::size_t>())
      parts_.insert(parts_.begin() + static_cast<std::ptrdiff_t>(row), gap);
    parts_.resize(log_.settle(number, is_gap, parts_.size()), gap);
    for (std::size_t i = 0; i < parts_.size(); ++i) parts_[i].seed = Random::key(whole.seed, i);
    used_ = 0;
  }

  /// With a fixed ratio, positions follow by arithmetic and need no log.
  void take_apart(const Item& whole, std::uint64_t ratio) {
    const bool is_gap = whole.status == Item::Status::gap;
    parts_ = is_gap ? std::vector(ratio, Item{.status = Item::Status::gap}) : scatter_(whole);
    for (Item& part : parts_) {
      if (!is_gap) finish_part(part, whole);
    }
    if (parts_.size() != ratio) restore_places(whole);
    if (parts_.size() != ratio) {
      throw UsageError(cat("flat_map has the ratio ", ratio, ", but its function returned ", parts_.size(),
                           " items; return that many each time, or leave the ratio out"));
    }
    for (std::size_t i = 0; i < ratio; ++i) parts_[i].seed = Random::key(whole.seed, i);
    used_ = 0;
  }

  /// If each row has given one part, the padding that the batch left out gets its places back, as gaps.
  void restore_places(const Item& whole) {
    if (!whole.kept_rows || std::ranges::count(*whole.kept_rows, true) != std::ssize(parts_)) return;
    std::vector<Item> rows = std::exchange(parts_, {});
    auto row = rows.begin();
    for (const bool was_kept : *whole.kept_rows)
      parts_.push_back(was_kept ? std::move(*row++) : Item{.status = Item::Status::gap});
  }

  void finish_part(Item& part, const Item& whole) const {
    part.real_samples = whole.real_samples > 0 ? 1 : 0;
    reconcile_padding(part, node.facts.unit);
    part.is_new_loss = whole.is_new_loss && !is_real(part);
    // Later maps may write into each part, and a row that stayed a view would pin its whole batch.
    if (node.facts.unit == Unit::sample) part.as<Sample>().fields.unshare();
    if (node.facts.unit == Unit::batch) part.as<Batch>().fields.unshare();
    if (node.facts.unit != Unit::sample && whole.missing_rows)
      part.missing_rows = std::make_shared<const std::vector<std::size_t>>();  // It may lack rows of its own.
  }

  StageLog log_;
  GapFiller filler_;
  Scatter scatter_;
  std::optional<std::uint64_t> ratio_;
  std::vector<Item> parts_;
  std::size_t used_ = 0;
};

class Flatten final : public Stage {
 public:
  /// With `reads_mask`, `scatter` marks each part as its row of the batch was marked.
  Flatten(const std::string& own_kind, Identity own, Unit output, Scatter scatter,
          std::optional<std::uint64_t> ratio = {}, bool reads_mask = false)
      : Stage(own_kind, {.count = Preserves::Count::ratio,
                         .order = true,
                         .reads_to_end = true,
                         .rereads = Preserves::Rereads::last_item}),
        identity_(std::move(own)),
        output_(output),
        scatter_(std::move(scatter)),
        ratio_(ratio),
        reads_mask_(reads_mask) {}

  Identity identity(const Facts& /*own*/) const override { return identity_; }

  // With no ratio, the count follows only where the rows of the batches are known.
  void derive(const Facts& before, Facts& facts) const override {
    facts.become(output_);
    if (facts.steps == Steps::nearly_equal || (!ratio_ && before.rows < Rows::equal_total))
      facts.lose_count(name(facts));
    if (!ratio_ && output_ != Unit::shard) facts.seeks_by_arithmetic = false;
  }

  void configure(Node& node) const override { node.log_kind = "flatten"; }

  void demand(const Node& node, Demand& demand) const override {
    if (!node.input_facts().batched) return;
    const bool has_marked_rows = node.input_facts().rows != Rows::unknown && output_ != Unit::other;
    demand.partings.push_back(reads_mask_ || has_marked_rows ? Parting::with_mask : Parting::unmarked);
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<FlattenCursor>(node, scope, scatter_, ratio_);
  }

 private:
  Identity identity_;
  Unit output_;
  Scatter scatter_;
  std::optional<std::uint64_t> ratio_;
  bool reads_mask_;
};

}  // namespace

Step flatten_step(const std::string& name, Unit output, Scatter scatter) {
  return step_of(Flatten(name, {{"stage", name}, {"ratio", nullptr}}, output, std::move(scatter)));
}

Step fixed_ratio_step(Unit output, Scatter scatter, std::size_t ratio) {
  require_positive("flat_map with the ratio ", ratio);
  return step_of(Flatten(cat("flat_map(", ratio, ")"), {{"stage", "flat_map"}, {"ratio", ratio}}, output,
                         std::move(scatter), ratio));
}

Step repeat_each_step(std::size_t times) {
  require_positive("repeat_each", times);
  const auto scatter = [times](const Item& whole) {
    std::vector<Item> copies(times);
    for (Item& copy : copies) {
      copy.put(Sample(whole.as<Sample>()));
      copy.wraps_other = whole.wraps_other;
    }
    return copies;
  };
  return step_of(Flatten(cat("repeat_each(", times, ")"), {{"stage", "repeat_each"}, {"times", times}},
                         Unit::sample, scatter, times));
}

Step unbatched_step() {
  const auto scatter = [](const Item& whole) {
    const Batch& batch = whole.as<Batch>();
    std::vector<Item> parts(batch.size());
    for (std::size_t i = 0; i < parts.size(); ++i) {
      parts[i].put(batch.sample(i));
      parts[i].wraps_other = whole.wraps_other;
    }
    return parts;
  };
  return step_of(Flatten("unbatched", {{"stage", "unbatched"}}, Unit::sample, scatter, {}, true));
}

}  // namespace wds::detail
