#include "pipeline/loader/running_epoch.hpp"

#include "core/text.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/skip_policy.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

bool gives_large_items(const Program& program) {
  return program.facts().batched || program.last().fills_device;
}

}  // namespace

RunningEpoch::RunningEpoch(const Program& program, Scope scope, EpochProgress& progress, Access access)
    : program_(program),
      scope_(std::move(scope)),
      progress_(progress),
      start_(progress.next_item()),
      repeated_(progress.repeated),
      access_(access),
      queue_({.source = [this](Access) { return produce(); },
              .journal = &journal_,
              .least_items = gives_large_items(program) ? 1U : 2U,
              .bytes = gives_large_items(program) ? 0 : scope_.resources->options.queue_bytes,
              .input = program.facts().unit,
              .stats = &unreported_,
              .cpu_seconds = &scope_.resources->serial_cpu_seconds}) {
  scope_.stop = queue_.source_stop();
  scope_.journal = &queue_.source_journal();
  journal_.on_backlog = [this] {
    constexpr std::size_t most_pending = 65'536;  // Only a long replay logs so much for one item.
    accept_losses();
    if (pending_.size() > most_pending) commit();
  };
}

void RunningEpoch::open(Access access) {
  Input& input = input_.emplace(program_.last(), scope_);
  filler_.emplace(program_.last(), scope_);
  const Facts& facts = program_.facts();
  if (facts.steps == Steps::equal || facts.steps == Steps::nearly_equal) promised_ = input.length().known();
  // Padding only keeps a promised number of steps.
  drops_padding_ = facts.pads_gaps && !promised_ && !facts.in_lockstep() && !facts.partition.global &&
                   !scope_.resources->options.pad_batches && !input.length().known();
  // Where streams differ in length, a position from another world size may lie past this rank's end.
  const bool may_end_before = facts.partition.global && !in_lockstep(facts, scope_.changes.get());
  if (const std::uint64_t reached = input.seek(start_, access); reached < start_ && !may_end_before) {
    throw DataError(cat("the state was saved after ", start_, " items, but the epoch has only ", reached,
                        "; restore the data that it was saved with, or start the epoch afresh"));
  }
}

std::uint64_t RunningEpoch::skip(std::uint64_t steps) {
  constexpr std::uint64_t most = std::uint64_t{1} << 48U;
  open(Access::locate);
  std::uint64_t passed = 0;
  if (drops_padding_) {  // Only reading tells which positions are steps.
    while (passed < steps && next()) ++passed;
    return passed;
  }
  passed = std::max(start_, input_->seek(start_ + std::min(steps, most), Access::locate)) - start_;
  journal_.take_from(queue_.source_journal());
  commit();
  progress_.position.items += passed;
  progress_.logs_are_complete = progress_.logs_are_complete || passed > 0;
  return passed;
}

std::optional<Item> RunningEpoch::produce() {
  if (!input_) open(access_);
  std::optional<Item> item = input_->next(access_);
  if (promised_ && (item ? input_->position() > *promised_ : input_->position() < *promised_)) {
    throw UsageError(
        cat("the epoch was to have ", *promised_, " items on this rank, but it ",
            item ? "has more" : cat("ended after ", input_->position()),
            ", so the ranks would hang; check that each stage with keeps_count gives exactly one "
            "item for each that it takes"));
  }
  if (!item) return item;
  const bool is_gap = item->status == Item::Status::gap;
  if (drops_padding_ && (is_gap || item->real_samples == 0)) return Item{.status = Item::Status::gap};
  if (is_gap && program_.facts().pads_gaps) filler_->fill(*item);
  if (repeated_.contains(input_->position() - 1)) mark_padding(*item, program_.facts().unit);
  return item;
}

bool RunningEpoch::wait_until(Clock::time_point deadline) {
  while (queue_.wait_until(deadline)) {
    if (queue_.peek() == nullptr || queue_.peek()->status != Item::Status::gap) return true;
    queue_.next(Access::prefetch);
    pass_gap();
  }
  return false;
}

std::optional<Item> RunningEpoch::next() {
  std::optional<Item> item = queue_.next(Access::prefetch);
  for (; item && item->status == Item::Status::gap; item = queue_.next(Access::prefetch)) pass_gap();
  commit();
  if (item || !program_.facts().epochs_continue) progress_.logs_are_complete = true;
  if (item) ++progress_.position.items;
  if (item) return item;
  progress_.position.finished = true;
  // After a change of the world size, the common position may lie past this rank's end.
  if (program_.facts().partition.global)
    progress_.position.items = std::min(progress_.position.items, input_->position());
  return item;
}

void RunningEpoch::pass_gap() {
  commit();
  ++progress_.position.gaps;
}

// A loss is logged as soon as it is accepted, so that the state agrees with the counts and the warnings.
void RunningEpoch::accept_losses() {
  for (JournalEntry& entry : journal_.entries) {
    const LossReport* report = entry.loss();
    if (report == nullptr) {
      // If a loss opened a later pass first, this one would count as forgotten.
      if (entry.log.stage->rereads_old_passes) progress_.logs.open(entry.log);
      pending_.push_back(std::move(entry));
    } else if (CheckpointLog& log = progress_.logs.open(entry.log);
               log.is_news(report->input, report->loss)) {
      accept_loss(*report, scope_.resources->options, progress_.skipped);
      log.add(report->input, report->loss);
    }
  }
  journal_.entries.clear();
}

void RunningEpoch::commit() {
  accept_losses();
  for (const JournalEntry& entry : pending_) {
    CheckpointLog& log = progress_.logs.open(entry.log);
    if (entry.rare) {
      log.add(entry.rare->checkpoint, entry.log.stage->history);
    } else if (!log.add(entry.counts, entry.log.stage->history)) {
      fail_on_second_reading();
    }
  }
  pending_.clear();
}

}  // namespace wds::detail
