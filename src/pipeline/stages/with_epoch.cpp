#include <algorithm>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "pipeline/resume/continuation.hpp"
#include "pipeline/runtime/leftovers.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/stages/implied.hpp"

namespace wds::detail {
namespace {

/// An endless input that can outlive the epoch that opened it.
struct EndlessInput {
  EndlessInput(const Node& node, const Scope& scope) : pass(scope.epoch), items(node, detached(scope)) {}

  Scope detached(Scope scope) {
    scope.stop = stop.get_token();
    scope.need = need;
    if (!scope.is_probe()) scope.journal = &journal;
    return scope;
  }

  std::uint64_t pass;
  std::shared_ptr<const Logs> last_user;  // Each run through an epoch has its own saved logs.
  std::stop_source stop;
  Journal journal;
  std::shared_ptr<ItemsNeeded> need = std::make_shared<ItemsNeeded>();
  Input items;
};

/// The items of the endless input that an epoch takes.
struct EpochRange {
  std::uint64_t first = 0;
  std::uint64_t size = 0;
};

/// A new length holds from the epoch in which it was set. That epoch keeps the items that it had given, and
/// stays as it was if it had ended. After a restart, the input begins with the rest of that epoch.
EpochRange range_of_epoch(const Node& node, const Scope& scope, std::uint64_t epoch) {
  Scope restarted = scope;
  restarted.epoch = scope.restart() != nullptr ? scope.restart()->epoch : 0;
  const Tally* earlier = restarted.tally_of(node);
  std::uint64_t current = earlier != nullptr ? restarted.epoch : 0;
  std::uint64_t first = 0;  // These two and the next are of the current epoch.
  std::uint64_t given = 0;
  bool has_ended = false;
  const auto move_to = [&](std::uint64_t later, const Identity& settings) {
    // With more processes than steps, some really have an epoch of no items.
    const std::uint64_t whole = Period{.settings = &settings}.number("size", 0);
    const auto size = [&] {
      const std::uint64_t before = earlier != nullptr && current == restarted.epoch ? earlier->most : 0;
      return has_ended ? given
                       : std::max(given, items_per_worker(whole - std::min(whole, before), node, scope));
    };
    if (later > current) {
      first += size() + (later - current - 1) * items_per_worker(whole, node, scope);
      std::tie(current, given, has_ended) = std::tuple(later, 0, false);
    }
    return size();
  };
  for (std::size_t number = 0; scope.changes && number < scope.changes->list.size(); ++number) {
    const Change& change = scope.changes->list[number];
    const auto own = change.stages.find(node.name());
    if (own == change.stages.end()) continue;
    const std::uint64_t old_size = move_to(change.epoch, own->second.before);
    const auto point = own->second.points.find(scope.stream);
    if (point == own->second.points.end() || point->second.pass != current) continue;
    has_ended = has_ended || point->second.position == never;
    given = has_ended ? old_size : point->second.position;
  }
  const std::uint64_t size = move_to(epoch, node.identity);
  return {first, size};
}

/// After resampling, each epoch draws afresh. Otherwise epoch e takes the items from e times its size on.
class EpochCursor final : public Cursor {
 public:
  EpochCursor(const Node& node, const Scope& scope)
      : node_(node),
        scope_(scope),
        afresh_(node.facts.partition.method == Partition::Method::resampled),
        // A later endless repeat puts the loader's epoch into the upper half of the number. Each such epoch
        // has an input of its own, since none could go on where an endless one stopped.
        pass_(afresh_ ? scope.epoch : scope.epoch >> 32U),
        progress_(node, scope) {
    const EpochRange range = range_of_epoch(node, scope, afresh_ ? scope.epoch : scope.epoch & 0xffffffffU);
    first_ = afresh_ ? 0 : range.first;
    size_ = range.size;
  }

  std::optional<Item> next(Access access) override {
    if (position() == size_) {
      if (!node_.demand.only_mapped)
        progress_.ended(size_);  // Otherwise a change can still make the epoch longer.
      return std::nullopt;
    }
    std::optional<Item> item = input_at(position(), access).next(access);
    if (!item) fail_on_second_reading();
    forward_entries();
    progress_.gave(position());
    if (position() + 1 == size_) finish();
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    finished_a_shard_ = true;  // It is unknown, so nothing is said.
    if (target < size_ || access == Access::locate) input_at(std::min(target, size_), access);
    forward_entries();
    return progress_.sought(node_.demand.only_mapped ? 0 : target, std::min(target, size_));
  }

  Length length() override { return Length::exactly(size_); }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    if (!node_.demand.once_per_epoch || node_.demand.workers > 1 || scope_.workers > 1) return false;
    const std::uint64_t untouched = std::min(size_, outputs.ranges().back().begin);
    Selection inputs = outputs.moved(0, untouched, first_);
    const std::uint64_t given = untouched - inputs.size();
    const std::uint64_t before = scope_.tally_of(node_) != nullptr ? scope_.tally_of(node_)->most : 0;
    // An epoch that had ended before it was made longer stays ended.
    const bool has_ended = given == size_ && before + given < node_.identity.at("size").get<std::uint64_t>();
    leftovers.note_tally(node_, scope_, {.most = has_ended ? never : before + given});
    inputs.add(first_ + untouched, never);
    Scope scope = scope_;
    scope.epoch = pass_;
    Input(*node_.inputs.at(0), scope).note_leftovers(inputs, leftovers);
    return true;
  }

 private:
  Input& input_at(std::uint64_t at, Access access) {
    if (!input_) {
      if (!afresh_) input_ = std::static_pointer_cast<EndlessInput>(take_kept());
      if (!can_go_on(at)) {
        Scope scope = scope_;
        scope.epoch = pass_;
        input_ = std::make_shared<EndlessInput>(*node_.inputs.at(0), scope);
      }
      input_->last_user = scope_.saved;
      input_->journal.on_backlog = [this] { forward_entries(); };
      link_.emplace(scope_.stop, input_->stop);
    }
    input_->need->items = std::min(size_ - at, scope_.need ? scope_.need->items : UINT64_MAX);
    input_->items.seek(first_ + at, access);
    return input_->items;
  }

  /// Without the input that the last epoch has left, each epoch would seek through all the earlier ones.
  std::shared_ptr<void> take_kept() const {
    if (!scope_.is_probe()) return scope_.resources->take(node_, scope_);
    if (scope_.probe_inputs == nullptr) return nullptr;
    return std::move((*scope_.probe_inputs)[{&node_, scope_.stream}]);
  }

  /// Where a later stage stopped early, what the input logged for its last items never reached the loader.
  bool can_go_on(std::uint64_t at) const {
    return input_ && input_->pass == pass_ && input_->items.position() == first_ + at &&
           !input_->stop.stop_requested() && (node_.demand.read_to_end || input_->last_user == scope_.saved);
  }

  void forward_entries() {
    if (!input_ || scope_.is_probe()) return;
    finished_a_shard_ =
        finished_a_shard_ || std::ranges::any_of(input_->journal.entries, [](const JournalEntry& entry) {
          return entry.log.stage->counts_shards && !entry.rare;
        });
    scope_.journal->take_from(input_->journal);
  }

  void finish() {
    link_.reset();
    std::shared_ptr<EndlessInput> input = std::move(input_);
    if (scope_.is_probe()) {
      if (scope_.probe_inputs != nullptr) (*scope_.probe_inputs)[{&node_, scope_.stream}] = std::move(input);
    } else if (!afresh_) {
      scope_.resources->keep(node_, scope_, Resources::Until::epochs_stop_following, std::move(input));
    } else if (!finished_a_shard_ && node_.facts.unit != Unit::shard) {
      scope_.resources->warn_once(
          "short epochs",
          "an epoch ended before any worker reached the end of its first shard, and each epoch draws afresh, "
          "so the later samples of the shards may never be seen; use a longer with_epoch, fewer workers, "
          "smaller shards or the even split");
    }
  }

  const Node& node_;
  Scope scope_;
  bool afresh_;
  std::uint64_t pass_;
  ProgressLog progress_;
  std::uint64_t first_ = 0;
  std::uint64_t size_ = 0;
  std::shared_ptr<EndlessInput> input_;
  std::optional<StopLink> link_;
  bool finished_a_shard_ = false;
};

class WithEpoch final : public Stage {
 public:
  explicit WithEpoch(std::uint64_t items)
      : Stage("with_epoch", Preserves::handing_on(Preserves::Count::ratio)), items_(items) {}

  Identity identity(const Facts& /*own*/) const override { return {{"stage", kind}, {"size", items_}}; }

  void add_to(Chain& chain, std::span<const StagePtr> earlier) const override {
    if (chain.stream_totals != nullptr)
      throw UsageError("with_epoch() before a global batch has no clear size; put it after, to count steps");
    chain.is_read_without_end = true;
    chain.build(earlier);
    make_endless(chain);
    const auto& [way, process, step] = chain.setup.division;
    if (way != Division::Way::draws) return chain.append(shared_from_this());
    const Share steps((items_ + step - 1) / step, process.index, process.count);
    chain.append(std::make_shared<WithEpoch>(std::min(items_, (steps.first + steps.count) * step) -
                                             std::min(items_, steps.first * step)));
  }

  void derive(const Facts& before, Facts& facts) const override {
    facts.take_part();
    facts.end_after_a_count(kind);
    facts.fixed_world_size_reason = before.fixed_world_size_reason;
    facts.lacks_rule.clear();
    facts.repeats = 0;
    ++facts.epoch_lengths;
    facts.epoch_items_each = 1;
    facts.epochs_continue = facts.epochs_continue || facts.partition.method != Partition::Method::resampled;
    facts.is_whole_pass = false;
    facts.needs_all_shards = true;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<EpochCursor>(node, scope);
  }

  std::set<std::string> changeable() const override { return {"size"}; }

  void accept_change(const Identity& saved, const Node& node, Continuation& run) const override {
    if (!node.demand.once_per_epoch)
      refuse_state(
          "only the last with_epoch of a pipeline may change its length; give the others their old ones");
    run.keep_old_outputs(node, saved);
    run.lengthens_epoch = run.lengthens_epoch || (node.demand.only_mapped && saved.at("size") < items_);
    run.sentences.push_back(
        cat("the epoch's length has changed from ", saved.at("size").dump(), " to ", items_));
  }

 private:
  std::uint64_t items_;
};

}  // namespace

Step with_epoch_step(std::uint64_t items) {
  require_positive("with_epoch", items);
  return step_of(WithEpoch(items));
}

}  // namespace wds::detail
