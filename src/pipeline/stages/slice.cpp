#include "core/text.hpp"
#include "pipeline/runtime/cursor.hpp"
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

class SliceCursor final : public Stage {
 public:
  SliceCursor(const Node& own, const Scope& where, Slice slice)
      : Stage(own, where), slice_(slice), most_(slice.share_of(std::numeric_limits<std::int64_t>::max())) {}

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
  Slice slice_;
  std::uint64_t most_;
};

}  // namespace

Step slice_step(std::uint64_t start, std::optional<std::uint64_t> stop, std::uint64_t step) {
  if (step == 0) throw UsageError("slice() cannot take steps of 0; pass 1 or more");
  StageSpec spec{.kind = "slice",
                 .description = cat("slice(", start, ":", stop ? cat(*stop) : "", ":", step, ")"),
                 .role = Role::slice,
                 .preserves = Preserves::all_but_count(),
                 .open = open_with<SliceCursor>(Slice{start, stop, step}),
                 .number = stop};
  spec.preserves.reads_to_end = !stop;
  return step_of(std::move(spec));
}

}  // namespace wds::detail
