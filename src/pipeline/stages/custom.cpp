#include <algorithm>
#include <deque>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/stages/empty_places.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Runs a stage of the user's. Nothing tells which of its outputs came from which input, so padding and gaps
/// bypass it. They keep their places, as gaps, while the stage gives one output for each input.
///
/// A stage that seeks counts its input's positions, so it gets padding too, also in place of a gap.
class CustomCursor final : public UnaryCursor {
 public:
  CustomCursor(const Node& own, const Scope& where, const OpenCustom& open, StageOptions options)
      : UnaryCursor(own, where),
        log_(StageLog::of_labels(node, scope)),
        filler_(*node.inputs[0], scope),
        keeps_count_(options.keeps_count),
        key_(scope.key),
        open_(open),
        custom_(open(std::make_unique<UsersInput>(*this), scope)) {}

  std::optional<Item> next(Access access) override {
    access_ = std::min(access, Access::in_order);
    // Looking first keeps a run of padding from being read all at once, inside the stage.
    if (is_bypassed() && keeps_places() && taken_ == given_ && !output_ && bypassed_.empty() && !first_ &&
        !is_reopened_)
      first_ = read();
    const auto gap_is_due = [&] {
      return !bypassed_.empty() && (!keeps_count_ || bypassed_.front() <= position());
    };
    if (!output_ && !has_ended_ && !gap_is_due()) run_stage();
    std::optional<Item> item;
    if (gap_is_due()) {
      bypassed_.pop_front();
      item = {.status = Item::Status::gap};
    } else {
      item = std::exchange(output_, std::nullopt);
    }
    if (item) item->seed = Random::key(scope.key, position());
    return item;
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    access_ = std::min(access, Access::in_order);
    if (custom_.seek) return custom_.seek(target);
    const auto found = log_.checkpoint_before<EmptyPlaces>(target - 1);
    if (!found || found->second.before.output <= position() || has_false_checkpoints_)
      return discard(position(), target, access);
    const auto& [before, last] = found->second;
    reopen_at(before);
    const std::uint64_t reached = discard(before.output, last.output + 1, access);
    if (empty_.last == last) return discard(reached, target, access);
    scope.resources->warn_once(
        node.name(),
        cat("the ", node.stage->kind, " does not go on from its checkpoint as it did before, so it is ",
            "replayed from the start; call checkpoint() only where it holds and remembers nothing"));
    has_false_checkpoints_ = true;
    reopen_at({});
    return discard(0, target, access);
  }

  Length length() override {
    Length length = keeps_count_ ? input.length() : Length();
    if (custom_.seek) length.padding.clear();
    return length;
  }

 private:
  class UsersInput final : public Pull {
   public:
    explicit UsersInput(CustomCursor& cursor) : cursor_(cursor) {}
    std::optional<Item> next() override { return cursor_.pull(); }
    std::uint64_t seek(std::uint64_t target) override {
      cursor_.waiting_.clear();
      cursor_.bypassed_.clear();
      cursor_.first_.reset();
      cursor_.has_sought_ = true;
      cursor_.log_.record(cursor_.input.seek(target, cursor_.access_), 0, 0);
      return cursor_.input.position();
    }
    void checkpoint() override {
      cursor_.will_be_empty_ = true;
      cursor_.renew_key();
    }
    std::uint64_t key() const override { return cursor_.key_; }

   private:
    CustomCursor& cursor_;
  };

  /// A probe reads only to make padding, which must pass through the stage to get the right form.
  bool is_bypassed() const { return !custom_.seek && !scope.is_probe(); }

  bool keeps_places() const {
    return keeps_count_ || (node.facts.pads_gaps && node.facts.unit == node.input_facts().unit);
  }

  /// A stage that is opened at a checkpoint must draw what this one draws after its last output before it.
  void renew_key() { key_ = Random::key(scope.key, taken_, given_); }

  void record_checkpoint() {
    if (keeps_count_ && !has_sought_ && !waiting_.empty()) {
      throw UsageError(cat("the ", node.stage->kind,
                           " has set a checkpoint, but takes an item before it has ",
                           "given one for each earlier item; set it only where the stage holds nothing"));
    }
    // The gaps that are due would be lost.
    if (is_bypassed() && bypassed_.empty())
      empty_.add({position(), input.position() - (first_ ? 1 : 0), taken_, given_}, log_);
  }

  void reopen_at(const EmptyPlace& place) {
    custom_ = {};
    waiting_.clear();
    bypassed_.clear();
    first_.reset();
    output_.reset();
    input.return_to(place.next_input, access_);
    log_.record(place.next_input, 0, 0);
    empty_.last = place;
    taken_ = place.taken;
    given_ = place.given;
    will_be_empty_ = false;
    has_ended_ = false;
    is_reopened_ = place.output > 0;
    key_ = scope.key;
    if (is_reopened_) renew_key();
    custom_ = open_(std::make_unique<UsersInput>(*this), scope);
  }

  void run_stage() {
    Item item;
    has_ended_ = !custom_.next(item);
    given_ += has_ended_ ? 0 : 1;
    is_reopened_ = false;
    if (will_be_empty_) renew_key();
    if (!keeps_count_ && (taken_ != given_ || !keeps_places())) bypassed_.clear();
    // A stage that seeks in its input may have its own way to know what it holds.
    if (keeps_count_ && !has_sought_ && has_ended_ != waiting_.empty()) {
      throw UsageError(cat("the ", node.stage->kind, " has keeps_count, but gave ",
                           has_ended_ ? "fewer" : "more",
                           " items than it took; give one for each, or leave keeps_count out"));
    }
    if (has_ended_) return;
    if (met_new_gap_ && has_looked_ahead_) log_.refuse_to_guess();
    if (!waiting_.empty()) inherit_padding(item);
    if (scope.spares != nullptr || (took_only_padding_ && !keeps_count_)) item.real_samples = 0;
    if (node.facts.unit == Unit::sample) item.as<Sample>().fields.unshare();
    if (node.facts.unit == Unit::batch) item.as<Batch>().fields.unshare();
    reconcile_padding(item, node.facts.unit);
    if (item.real_samples == 0 && has_padded_ && !node.facts.pads_gaps) item.status = Item::Status::gap;
    item.is_new_loss = took_new_loss_;
    output_ = std::move(item);
  }

  /// The next input. It is nothing at the end, or if the input bypasses the stage.
  std::optional<Item> read() {
    std::optional<Item> item = input.next(access_);
    input_has_ended_ = !item;
    if (!item) return item;
    const std::uint64_t number = input.position() - 1;
    const bool is_gap = item->status == Item::Status::gap;
    // Earlier stages may have turned a gap into padding, which looks like the padding that the saved run had.
    took_new_loss_ = (!is_gap && item->is_new_loss && log_.has_passed(number)) ||
                     ((is_gap || item->missing_rows) && !log_.was_incomplete_before(number, *item));
    if (took_new_loss_) {
      // Only a stage that answers each item before it takes the next cannot have moved others for this one.
      if (!keeps_count_) log_.refuse_to_guess();
      met_new_gap_ = true;
    }
    log_.record(number, 0);
    if (is_bypassed() && (is_gap || item->real_samples == 0)) {
      bypassed_.push_back(number);
      if (is_pulling_) padding_run_.note(*item, node);
      return std::nullopt;
    }
    if (is_gap && !custom_.seek) return std::nullopt;
    padding_run_ = {};
    if (is_gap) filler_.fill(*item);
    has_padded_ = has_padded_ || is_gap;
    return item;
  }

  std::optional<Item> pull() {
    if (std::exchange(will_be_empty_, false)) record_checkpoint();
    std::optional<Item> item = std::exchange(first_, std::nullopt);
    is_pulling_ = true;
    for (input_has_ended_ = false; !item && !input_has_ended_;) item = read();
    is_pulling_ = false;
    if (!item) return item;
    took_only_padding_ = item->real_samples == 0 && taken_ <= given_;
    ++taken_;
    has_looked_ahead_ = has_looked_ahead_ || !waiting_.empty();
    if (keeps_count_) waiting_.push_back(item->real_samples);
    return item;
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
  std::deque<std::uint32_t> waiting_;   // The real samples in each input that has had no output yet.
  std::deque<std::uint64_t> bypassed_;  // The numbers of the inputs whose gaps are still to be given.
  std::optional<Item> first_;           // An input that the stage has not taken yet.
  std::optional<Item> output_;          // An output that waits for the gaps before it.
  std::uint64_t taken_ = 0;
  std::uint64_t given_ = 0;
  PaddingRun padding_run_;
  bool is_pulling_ = false;
  bool input_has_ended_ = false;
  bool has_ended_ = false;
  bool took_only_padding_ = false;  // What the stage gives now can have come from nothing else.
  bool has_looked_ahead_ = false;
  bool has_sought_ = false;
  bool has_padded_ = false;
  bool took_new_loss_ = false;  // Of the latest input.
  bool met_new_gap_ = false;
  bool will_be_empty_ = false;  // The stage has set a checkpoint, which holds once it takes an input.
  bool is_reopened_ = false;    // It was opened at one, and so goes on in the middle of making an output.
  bool has_false_checkpoints_ = false;
  EmptyPlaces empty_;
  std::uint64_t key_;
  const OpenCustom& open_;
  Custom custom_;
};

class UsersStage final : public Stage {
 public:
  UsersStage(const std::string& own_name, Unit output, StageOptions options, OpenCustom open_stage,
             bool draws)
      : Stage("stage " + printable(own_name),
              {.count = options.keeps_count ? Preserves::Count::same : Preserves::Count::unknown,
               .reads_to_end = options.keeps_count}),
        name_(printable(own_name)),
        output_(output),
        options_(options),
        open_(std::move(open_stage)),
        draws_(draws) {}

  Identity identity(const Facts& /*own*/) const override { return {{"stage", "stage"}, {"name", name_}}; }

  void derive(const Facts& /*before*/, Facts& facts) const override {
    facts.become(output_, options_.keeps_count);
    if (output_ != Unit::shard) facts.seeks_by_arithmetic = false;
    if (draws_) facts.values_drawn_by = name(facts);
  }

  void configure(Node& node) const override {
    node.runs_functions = true;
    node.timed_as = name_;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<CustomCursor>(node, scope, open_, options_);
  }

 private:
  std::string name_;
  Unit output_;
  StageOptions options_;
  OpenCustom open_;
  bool draws_;
};

}  // namespace

Step custom_step(const std::string& name, Unit output, StageOptions options, OpenCustom open, bool draws) {
  return step_of(UsersStage(name, output, options, std::move(open), draws));
}

}  // namespace wds::detail
