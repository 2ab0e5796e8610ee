#include "pipeline/resume/checkpoint_log.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

/// Removes each entry whose neighbours are no further apart than half their age. A resume then never replays
/// much more than it looks back, and a billion items leave about a hundred entries.
template <class Entry>
void thin_out(std::vector<Entry>& entries, std::uint64_t Entry::*place) {
  if (entries.size() < 3) return;
  const std::uint64_t newest = entries.back().*place;
  std::size_t kept = 1;
  for (std::size_t i = 1; i < entries.size(); ++i) {
    const std::uint64_t next = entries[std::min(i + 1, entries.size() - 1)].*place;
    if (2 * (next - entries[kept - 1].*place) > newest - next) std::swap(entries[kept++], entries[i]);
  }
  entries.resize(kept);
}

/// The last element whose `key` is at most `value`, or null.
template <class Range, class Key>
const typename Range::value_type* last_up_to(const Range& range, std::uint64_t value, Key key) {
  const auto later = std::partition_point(
      range.begin(), range.end(), [&](const auto& entry) { return std::invoke(key, entry) <= value; });
  return later == range.begin() ? nullptr : &*std::prev(later);
}

}  // namespace

CheckpointLog CheckpointLog::forgotten() {
  CheckpointLog log;
  log.extend({INT64_MAX, INT64_MAX}, std::nullopt);
  return log;
}

void CheckpointLog::extend(Boundary end, std::optional<std::uint64_t> each) {
  if (runs_.empty() || !each || runs_.back().each != each) runs_.push_back({end_, each});
  end_ = end;
}

bool CheckpointLog::add(const Counts& counts, const History& history) {
  if (counts.first_input > end_.input) {
    extend({counts.first_input, counts.first_output.value_or(end_.output)}, std::nullopt);
  } else if (const Run* run = run_of(counts.first_input); run != nullptr && run->each) {
    const std::uint64_t output = run->start.output + (counts.first_input - run->start.input) * *run->each;
    if (counts.first_output.value_or(output) != output) return false;
    if (counts.inputs > 0 && counts.each != run->each) return false;
  }
  const std::uint64_t known = end_.input - counts.first_input;
  if (known >= counts.inputs) return true;
  if (counts.first_output && *counts.first_output + known * counts.each != end_.output) return false;
  extend({counts.first_input + counts.inputs, end_.output + (counts.inputs - known) * counts.each},
         counts.each);

  for (; runs_.size() > history.runs; runs_.pop_front()) {
    if (counts.first_output) old_.push_back(runs_.front().start);
    if (old_.size() % 128 == 127) thin_out(old_, &Boundary::input);
  }
  return true;
}

bool CheckpointLog::is_news(std::uint64_t input, const Loss& loss) const {
  const Loss* known = loss_at(input);
  return known == nullptr || loss.readable < known->readable;
}

void CheckpointLog::add(std::uint64_t input, const Loss& loss) {
  if (!is_news(input, loss)) return;
  const auto later = losses_.lower_bound(input);
  Losses* before = later == losses_.begin() ? nullptr : &std::prev(later)->second;
  // Only losses with nothing readable are joined, since the others may still get worse.
  if (before != nullptr && before->end == input && before->loss == loss && loss.readable == 0) {
    ++before->end;
    if (later != losses_.end() && later->first == input) losses_.erase(later);
  } else {
    losses_[input] = {input + 1, loss};
  }
}

void CheckpointLog::add(Checkpoint checkpoint, const History& history) {
  if (!checkpoints_.empty() && checkpoint.position <= checkpoints_.back().position) return;
  if (!history.old_checkpoints) checkpoints_.clear();
  checkpoints_.push_back(std::move(checkpoint));
  thin_out(checkpoints_, &Checkpoint::position);
}

const CheckpointLog::Run* CheckpointLog::run_of(std::uint64_t input) const {
  if (input >= end_.input) return nullptr;
  return last_up_to(runs_, input, [](const Run& run) { return run.start.input; });
}

std::optional<std::uint64_t> CheckpointLog::count_of(std::uint64_t input) const {
  const Run* run = run_of(input);
  return run != nullptr ? run->each : std::nullopt;
}

Boundary CheckpointLog::boundary_before(std::uint64_t output) const {
  if (output >= end_.output) return end_;
  if (const Run* run = last_up_to(runs_, output, [](const Run& own) { return own.start.output; })) {
    const std::uint64_t each = run->each.value_or(0);
    const std::uint64_t whole_inputs = each == 0 ? 0 : (output - run->start.output) / each;
    return {run->start.input + whole_inputs, run->start.output + whole_inputs * each};
  }
  const Boundary* old = last_up_to(old_, output, &Boundary::output);
  return old != nullptr ? *old : Boundary();
}

const Loss* CheckpointLog::loss_at(std::uint64_t input) const {
  const auto later = losses_.upper_bound(input);
  if (later == losses_.begin() || std::prev(later)->second.end <= input) return nullptr;
  return &std::prev(later)->second.loss;
}

const Checkpoint* CheckpointLog::checkpoint_before(std::uint64_t position) const {
  return last_up_to(checkpoints_, position, &Checkpoint::position);
}

// docs/formats.md describes these keys.
nlohmann::json CheckpointLog::to_json() const {
  using nlohmann::json;
  json saved = json::object();
  std::vector<Boundary> boundaries = old_;
  boundaries.push_back(runs_.empty() ? end_ : runs_.front().start);
  thin_out(boundaries, &Boundary::input);
  for (const Boundary& boundary : boundaries)
    saved["boundaries"].push_back({boundary.input, boundary.output});
  for (std::size_t i = 0; i < runs_.size(); ++i) {
    const auto& [start, each] = runs_[i];
    const Boundary& end = i + 1 < runs_.size() ? runs_[i + 1].start : end_;
    const std::uint64_t inputs = end.input - start.input;
    saved["counts"].push_back(!each         ? json{inputs, nullptr, end.output - start.output}
                              : inputs == 1 ? json(*each)
                                            : json{inputs, *each});
  }
  for (const auto& [first, losses] : losses_) {
    const Loss& loss = losses.loss;
    saved["losses"].push_back({first, losses.end - first, loss.kind, loss.readable, loss.positions});
  }
  for (const Checkpoint& own : checkpoints_) saved["checkpoints"].push_back({own.position, own.numbers});
  return saved;
}

CheckpointLog CheckpointLog::from_json(const nlohmann::json& saved) {
  using nlohmann::json;
  const auto number = [](const json& value) {
    if (!value.is_number_integer() || (!value.is_number_unsigned() && value < 0))
      throw DataError("a log in the loader state holds a wrong number; use the file as it was saved");
    return value.get<std::uint64_t>();
  };
  CheckpointLog log;
  for (const json& pair : saved.value("boundaries", json::array()))
    log.old_.push_back({number(pair.at(0)), number(pair.at(1))});
  if (!log.old_.empty()) {
    log.end_ = log.old_.back();
    log.old_.pop_back();
  }
  for (const json& run : saved.value("counts", json::array())) {
    const std::uint64_t inputs = run.is_array() ? number(run.at(0)) : 1;
    const json& each = run.is_array() ? run.at(1) : run;
    const std::uint64_t outputs = each.is_null() ? number(run.at(2)) : inputs * number(each);
    log.extend({log.end_.input + inputs, log.end_.output + outputs},
               each.is_null() ? std::nullopt : std::optional(number(each)));
  }
  for (const json& row : saved.value("losses", json::array())) {
    const auto kind = static_cast<Loss::Kind>(std::min<std::uint64_t>(number(row.at(2)), 3));
    log.losses_[number(row.at(0))] = {number(row.at(0)) + number(row.at(1)),
                                      {kind, number(row.at(3)), number(row.at(4))}};
  }
  for (const json& row : saved.value("checkpoints", json::array()))
    log.checkpoints_.push_back({number(row.at(0)), row.at(1).get<std::vector<std::uint64_t>>()});
  return log;
}

}  // namespace wds::detail
