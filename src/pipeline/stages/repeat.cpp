#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/stage_log.hpp"

namespace wds::detail {
namespace {

/// Opens its input pass after pass. Its log counts the items of each pass.
class RepeatCursor final : public Cursor {
 public:
  RepeatCursor(const Node& node, const Scope& scope)
      : node_(node), scope_(scope), times_(node.spec.number), log_(node, scope) {}

  std::optional<Item> next(Access access) override {
    while (pass_ != times_) {
      if (std::optional<Item> item = current().next(access)) return item;
      end_pass();
    }
    return std::nullopt;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    if (const std::optional<Boundary> shortcut = log_.shortcut(target, pass_, access)) {
      current_.reset();
      start_ = shortcut->output;
      pass_ = std::min(shortcut->input, times_.value_or(shortcut->input));
      log_.jump_to(*shortcut);
    }
    while (pass_ != times_) {
      if (current().seek(target - start_, access) == target - start_) return target;
      end_pass();
    }
    return start_;
  }

  Length length() override {
    const std::uint64_t worth_adding_up =
        scope_.is_probe() ? 10'000 : 16;  // A running epoch must start soon.
    if (!times_ || *times_ > worth_adding_up) return {};
    Scope probe = scope_;
    probe.journal = nullptr;
    Length total{0, true, 0};
    for (std::uint64_t pass = 0; pass < *times_ && total.count; ++pass)
      total = total.plus(open(pass, probe).length());
    return total;
  }

 private:
  Input open(std::uint64_t pass, Scope scope) const {
    scope.epoch = number_of_pass(node_, scope_.epoch, pass);
    return {*node_.inputs.at(0), scope};
  }

  Input& current() {
    if (current_) return *current_;
    log_.record(pass_, 0, 0);  // Added shards must know that this pass has begun.
    return current_.emplace(open(pass_, scope_));
  }

  void end_pass() {
    const std::uint64_t items = current().position();
    if (items == 0 && !times_) {
      throw EmptyStream(cat(scope_.workers > 1 ? cat("worker ", scope_.worker, " of ") : "",
                            scope_.rank_is_stream ? "stream " : "rank ", scope_.rank,
                            " has nothing to read, so it cannot fill an epoch; ",
                            scope_.workers > 1
                                ? "put with_epoch() or repeat() after workers(), use fewer workers, or "
                                : "check the data, or ",
                            "use more shards, split_evenly() or resample()"));
    }
    current_.reset();
    log_.record(pass_, items);
    start_ += items;
    ++pass_;
  }

  const Node& node_;
  Scope scope_;
  std::optional<std::uint64_t> times_;
  StageLog log_;
  std::optional<Input> current_;
  std::uint64_t pass_ = 0;
  std::uint64_t start_ = 0;  // The position at which that pass starts.
};

}  // namespace

StageSpec repeat_spec(std::optional<std::uint64_t> times) {
  return {.kind = "repeat",
          .description = times ? cat("repeat(", *times, ")") : "repeat",
          .role = Role::repeat,
          .preserves = Preserves::all_but_count(),
          .open = open_with<RepeatCursor>(),
          .number = times};
}

Step repeat_step(std::optional<std::uint64_t> times) {
  require_positive("repeat", times.value_or(1));
  return step_of(repeat_spec(times));
}

}  // namespace wds::detail
