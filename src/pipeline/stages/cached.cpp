#include "pipeline/plan/chain.hpp"
#include "pipeline/runtime/resources.hpp"

namespace wds::detail {
namespace {

/// What one worker has read so far. Each epoch that gives the items also logs what they depend on, so that it
/// counts their losses, and so that its state resumes in a process that has no recording.
struct Recording {
  std::vector<Item> items;
  std::vector<JournalEntry> entries;
  std::vector<std::size_t> entries_up_to;  // For each item, how many entries it and those before it need.
  bool whole = false;
};

/// Its input is always pass 0, so that an epoch does not depend on which one happened to run first.
class CachedCursor final : public Cursor {
 public:
  CachedCursor(const Node& node, const Scope& scope, Unshare unshare)
      : scope_(scope), input_(*node.inputs.at(0), in_first_pass(scope)), unshare_(unshare) {
    if (!scope.is_probe())
      recording_ = std::static_pointer_cast<Recording>(scope.resources->take(node, scope));
    if (!recording_) recording_ = std::make_shared<Recording>();
    if (!scope.is_probe()) scope.resources->keep(node, scope, Resources::Until::next_resume, recording_);
  }

  std::optional<Item> next(Access access) override {
    if (seek(position() + 1, access) == position()) return std::nullopt;
    Item item = recording_->items[position()];
    if (item.status == Item::Status::present) unshare_(item);
    item.seed = Random::key(scope_.key, position());  // Later augmentation still differs in each pass.
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access /*access*/) override {
    Recording& recording = *recording_;
    while (!recording.whole && recording.items.size() < target) record_one_more();
    const std::size_t reached = std::min<std::uint64_t>(target, recording.items.size());
    const std::size_t needed =
        reached < target ? recording.entries.size() : recording.entries_up_to[reached - 1];
    for (; logged_ < needed; ++logged_) scope_.journal->add(JournalEntry(recording.entries[logged_]));
    return reached;
  }

  Length length() override { return input_.length(); }

 private:
  Scope in_first_pass(Scope scope) {
    scope.epoch = 0;
    if (!scope.is_probe()) scope.journal = &journal_;
    return scope;
  }

  void record_one_more() {
    Recording& recording = *recording_;
    const Access access = scope_.is_probe() ? Access::in_order : Access::prefetch;
    input_.return_to(recording.items.size(), access);
    std::optional<Item> item = input_.next(access);
    for (JournalEntry& entry : std::exchange(journal_.entries, {}))
      recording.entries.push_back(std::move(entry));
    recording.whole = !item;
    if (!item) return;
    recording.items.push_back(std::move(*item));
    recording.entries_up_to.push_back(recording.entries.size());
  }

  Scope scope_;
  Journal journal_;
  Input input_;
  Unshare unshare_;
  std::shared_ptr<Recording> recording_;
  std::size_t logged_ = 0;
};

class Cached final : public Stage {
 public:
  Cached(Unshare unshare, Draws draws)
      : Stage("cached", {.count = Preserves::Count::same,
                         .order = true,
                         .values = true,
                         .rows = true,
                         .reads_to_end = true}),
        unshare_(unshare),
        keeps_draws_(draws == Draws::keep) {}

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    Stage::add_to(chain, earlier);
    chain.end_of_pass = chain.links.size();
  }

  void derive(const Facts& before, Facts& facts) const override {
    before.require_end(kind);
    if (!keeps_draws_ && !before.values_drawn_by.empty()) refuse_cached_draws(before.values_drawn_by);
    if (!keeps_draws_) facts.cached_order_of = before.order_drawn_by;
    facts.order_drawn_by.clear();
    facts.values_drawn_by.clear();
    facts.is_whole_pass = false;
    facts.seeks_by_arithmetic = false;
    // A later with_epoch must go on through the recording instead of drawing afresh.
    if (facts.partition.method == Partition::Method::resampled)
      facts.partition.method = Partition::Method::other;
  }

  void demand(const Node& /*node*/, Demand& demand) const override {
    demand.draws_are_cached = !keeps_draws_;
    demand.only_mapped = false;
    demand.once_per_epoch = false;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<CachedCursor>(node, scope, unshare_);
  }

 private:
  Unshare unshare_;
  bool keeps_draws_;
};

}  // namespace

Step cached_step(Unshare unshare, Draws draws) { return step_of(Cached(unshare, draws)); }

}  // namespace wds::detail
