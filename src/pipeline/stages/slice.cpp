#include "pipeline/plan/chain.hpp"
#include "pipeline/runtime/cursor.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

struct Positions {
  std::uint64_t start;
  std::optional<std::uint64_t> stop;
  std::uint64_t step;

  /// How many of an input of that length it takes.
  std::uint64_t share_of(std::uint64_t items) const {
    items = std::min(items, stop.value_or(items));
    return items > start ? (items - start - 1) / step + 1 : 0;
  }
};

class SliceCursor final : public UnaryCursor {
 public:
  SliceCursor(const Node& own, const Scope& where, Positions slice)
      : UnaryCursor(own, where),
        slice_(slice),
        most_(slice.share_of(std::numeric_limits<std::int64_t>::max())) {}

  std::optional<Item> next(Access access) override {
    if (position() >= most_) return std::nullopt;
    input.seek(slice_.start + position() * slice_.step, access);
    return input.next(access);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    target = std::min(target, most_);
    return target == 0 ? 0
                       : slice_.share_of(input.seek(slice_.start + (target - 1) * slice_.step + 1, access));
  }

  Length length() override {
    if (node.input_facts().endless()) return slice_.stop ? Length::exactly(most_) : Length();
    const Length all = input.length();
    return all.count ? Length{slice_.share_of(*all.count), all.exact} : Length();
  }

 private:
  Positions slice_;
  std::uint64_t most_;
};

class Slice final : public Stage {
 public:
  explicit Slice(Positions slice)
      : Stage("slice", Preserves::handing_on(Preserves::Count::ratio)), slice_(slice) {
    preserves.reads_to_end = !slice.stop;
  }

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind}, {"start", slice_.start}, {"stop", or_null(slice_.stop)}, {"step", slice_.step}};
  }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    Stage::add_to(chain, earlier);
    if (chain.stream_totals != nullptr && chain.has_lost_merge)
      throw UsageError("slice() before a global batch would count for each stream; put it after the batch");
    chain.end_of_pass = chain.links.size();
  }

  void derive(const Facts& /*before*/, Facts& facts) const override {
    facts.take_part();
    if (facts.unit == Unit::shard) facts.lose_count("slice on shards");
    if (slice_.stop && facts.endless()) facts.end_after_a_count(kind);
    facts.is_whole_pass = false;
    facts.needs_all_shards = true;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SliceCursor>(node, scope, slice_);
  }

 private:
  Positions slice_;
};

}  // namespace

Step slice_step(std::uint64_t start, std::optional<std::uint64_t> stop, std::uint64_t step) {
  if (step == 0) throw UsageError("slice() cannot take steps of 0; pass 1 or more");
  return step_of(Slice({start, stop, step}));
}

}  // namespace wds::detail
