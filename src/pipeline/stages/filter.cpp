// Follows each reader and each run of maps, and decides what becomes of the items that they have marked.

#include "core/text.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/implied.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Removes rejected items. A failed item is removed too, unless other items already depend on its position:
/// because a step count was promised, or because the saved run had passed it. Then it leaves a gap.
class FilterCursor final : public UnaryCursor {
 public:
  FilterCursor(const Node& own, const Scope& where, bool rejects)
      : UnaryCursor(own, where, with_passed_outputs(own, where)),
        log_(node, scope),
        rejects_(rejects),
        removes_(rejects || (may_skip(scope.resources->options) && !node.facts.pads_gaps)) {}

  std::optional<Item> next(Access access) override {
    std::optional<Item> item = read(access);
    for (std::uint64_t removed = 1; item && !keeps(input.position() - 1, *item); ++removed) {
      if (item->status == Item::Status::rejected && node.facts.endless()) complain(removed, *item);
      item.reset();  // Its memory is free for the next one.
      item = read(access);
    }
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::optional<Boundary> shortcut = log_.take_shortcut(input, target, access);
    const std::uint64_t from = shortcut ? shortcut->output : position();
    if (removes_) return replay(from, target, access, log_.saved());
    const std::uint64_t first = input.position();
    const std::uint64_t passed = input.seek(first + target - from, access) - first;
    log_.record(first, 1, passed);
    return from + passed;
  }

  Length length() override {
    if (rejects_ && scope.counted_folds == nullptr) return {members_of_folds()};
    Length length = input.length();
    length.exact = length.exact && !removes_;
    return length;
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    return note_by_seeking(outputs, {&input}, leftovers);
  }

 private:
  /// How many samples pass, if only folds reject any and the index has the keys. It is only a guide, since a
  /// skipped sample's key is not looked at.
  std::optional<std::uint64_t> members_of_folds() const try {
    if (!scope.is_probe() || node.facts.origin == Origin::unknown || node.facts.endless())
      return std::nullopt;
    Scope counting = scope;
    counting.counted_folds = node.facts.folds.get();
    return Input(*node.inputs[0], counting).length().count;
  } catch (
      const IoError&) {  // Reading the samples needs no offsets, so asking for the length must not either.
    return std::nullopt;
  }

  static Scope with_passed_outputs(const Node& own, Scope where) {
    where.passed_outputs = StageLog(own, where).saved().passed();
    return where;
  }

  std::optional<Item> read(Access access) {
    // Which samples a damaged shard loses depends on how it is read, so new ones are always read in order.
    const bool in_order = access == Access::sparse && removes_ && !log_.saved().count_of(input.position());
    return input.next(in_order ? Access::in_order : access);
  }

  bool keeps(std::uint64_t number, Item& item) {
    const Loss* before = log_.saved().loss_at(number);
    if (before != nullptr && before->kind != Loss::Kind::gap) return lose(number, item, *before, {});
    if (log_.saved().count_of(number) == 0) {
      log_.record(number, 0);
      return false;
    }
    if (item.status == Item::Status::failed) return lose_failed(number, item);
    if (!rejects_) {
      log_.record(number, 1);
      return true;
    }
    const std::uint64_t verdict = item.status == Item::Status::rejected ? 0 : 1;
    // The verdict on an item that has lost a part since the saved run may differ.
    if (item.missing_rows && log_.saved().count_of(number) != verdict &&
        !log_.was_incomplete_before(number, item))
      log_.refuse_to_guess();
    if (log_.settle(number, log_.is_lost(number, item), verdict) == 0) return false;
    if (verdict == 0) item = {.seed = item.seed, .status = Item::Status::gap};
    return true;
  }

  bool lose_failed(std::uint64_t number, Item& item) {
    Failure failure = item.as<Failure>();
    failure.samples = item.real_samples + item.further_samples;
    if (failure.error) rethrow_unless_skippable(failure.error, scope.resources->options);
    const bool passed = log_.has_passed(number);
    if (node.facts.unit == Unit::shard && (passed || node.facts.partition.method == Partition::Method::even))
      std::rethrow_exception(failure.error);  // Which samples the ranks read depends on this shard.
    if (passed && rejects_ && !log_.saved().count_of(number)) log_.refuse_to_guess();
    const Loss::Kind kind = failure.error ? Loss::Kind::sample : Loss::Kind::sample_in_shard;
    const bool leaves_gap =
        lose(number, item, {.kind = kind, .positions = passed || node.facts.pads_gaps ? 1U : 0U}, failure);
    item.is_new_loss = passed;
    return leaves_gap;
  }

  bool lose(std::uint64_t number, Item& item, const Loss& loss, Failure failure) {
    item = {.seed = item.seed, .status = Item::Status::gap};
    log_.record_loss(number, loss, std::move(failure));
    log_.record(number, loss.positions);
    return loss.positions > 0;
  }

  /// An endless stream in which nothing passes would otherwise look like a hang.
  void complain(std::uint64_t in_a_row, const Item& last) {
    constexpr std::uint64_t suspicious = 1000;
    constexpr std::uint64_t hopeless = 1'000'000;
    if (in_a_row != suspicious && in_a_row < hopeless) return;
    const auto& rejection = last.as<Rejection>();
    const std::string message =
        cat("an endless stream has had ", in_a_row, " items in a row rejected, the last by ",
            rejection.describe(), "; check the condition");
    if (in_a_row >= hopeless) throw DataError(message);
    if (!scope.is_probe()) scope.resources->warn_once(node.counts.name, message);
  }

  StageLog log_;
  bool rejects_;
  bool removes_;
};

class Filter final : public Stage {
 public:
  explicit Filter(const Marks& marks)
      : Stage("drop",
              Preserves::handing_on(marks.rejections ? Preserves::Count::unknown : Preserves::Count::same)),
        marks_(marks) {}

  // States number the logs of one kind, so these kinds must stay as they are.
  void configure(Node& node) const override {
    if (!marks_.rejections && node.facts.pads_gaps) node.log_kind = "gaps";
    if (!marks_.rejections && marks_.collation_fails_last) node.log_kind = "collated";
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<FilterCursor>(node, scope, marks_.rejections);
  }

 private:
  Marks marks_;
};

}  // namespace

StagePtr filter_stage(const Marks& marks) { return std::make_shared<Filter>(marks); }

}  // namespace wds::detail
