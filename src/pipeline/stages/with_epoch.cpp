#include <algorithm>

#include "core/cancel.hpp"
#include "pipeline/runtime/periods.hpp"
#include "pipeline/runtime/resources.hpp"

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
/// stays as it was if it had ended.
EpochRange range_of_epoch(const Node& node, const Scope& scope, std::uint64_t epoch) {
  std::uint64_t current = 0;
  std::uint64_t first = 0;  // These two and the next are of the current epoch.
  std::uint64_t given = 0;
  bool has_ended = false;
  const auto move_to = [&](std::uint64_t later, const Settings& settings) {
    const std::uint64_t size = items_per_worker(number_in(settings, node, scope.world_size), node, scope);
    if (later > current) {
      first += (has_ended ? given : std::max(size, given)) + (later - current - 1) * size;
      std::tie(current, given, has_ended) = std::tuple(later, 0, false);
    }
    return has_ended ? given : std::max(size, given);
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
  const std::uint64_t size = move_to(epoch, settings_of(node, scope.world_size));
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
      if (!node_.is_only_mapped)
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
    if (target < size_) input_at(target, access);
    forward_entries();
    return progress_.sought(node_.is_only_mapped ? 0 : target, std::min(target, size_));
  }

  Length length() override { return Length::exactly(size_); }

 private:
  Input& input_at(std::uint64_t at, Access access) {
    if (!input_) {
      if (!afresh_ && !scope_.is_probe())
        input_ = std::static_pointer_cast<EndlessInput>(scope_.resources->take(node_, scope_));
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

  /// Where a later stage stopped early, what the input logged for its last items never reached the loader.
  bool can_go_on(std::uint64_t at) const {
    return input_ && input_->pass == pass_ && input_->items.position() == first_ + at &&
           !input_->stop.stop_requested() && (node_.read_to_end || input_->last_user == scope_.saved);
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
    if (scope_.is_probe()) return;
    if (!afresh_) {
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

}  // namespace

Step with_epoch_step(std::uint64_t items) {
  require_positive("with_epoch", items);
  return step_of({.kind = "with_epoch",
                  .description = "with_epoch",
                  .outline = "with_epoch",
                  .role = Role::with_epoch,
                  .preserves = Preserves::all_but_count(),
                  .open = open_with<EpochCursor>(),
                  .needs = StageSpec::Needs::endless_input,
                  .number = items,
                  .describes_number = true});
}

}  // namespace wds::detail
