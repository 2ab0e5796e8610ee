#include "pipeline/runtime/stage_log.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

StageLog::StageLog(const Node& node, const LogSpec& spec, const Scope& scope,
                   std::optional<std::uint64_t> outputs)
    : node_(node),
      id_{&spec, scope.stream, scope.epoch, scope.part},
      journal_(scope.journal),
      all_saved_(scope.saved ? scope.saved : std::make_shared<const Logs>()),
      saved_(all_saved_->find(id_)),
      outputs_(outputs) {}

void StageLog::record(std::uint64_t first, std::uint64_t each, std::uint64_t inputs) {
  if (journal_ != nullptr) journal_->add({id_, Counts{first, outputs_, inputs, each}});
  if (outputs_) *outputs_ += inputs * each;
}

void StageLog::record_loss(std::uint64_t input, const Loss& loss, Failure failure) {
  if (failure.stage.empty()) failure.stage = node_.stage->kind;
  add_rare({.loss = LossReport{input, loss, std::move(failure)}});
}

void StageLog::add_rare(JournalEntry::Rare rare) {
  if (journal_ != nullptr)
    journal_->add({id_, {}, std::make_shared<const JournalEntry::Rare>(std::move(rare))});
}

std::uint64_t StageLog::settle(std::uint64_t input, bool is_gap, std::uint64_t measured) {
  const std::optional<std::uint64_t> before = saved_.count_of(input);
  if (is_gap && before) {
    measured = *before;
  } else if (is_gap && !was_incomplete_before(input, {.status = Item::Status::gap})) {
    refuse_to_guess();  // The gap is new, and what the input gave before is no longer known.
  }
  if (before && *before != measured) fail_on_second_reading();
  record(input, measured);
  return measured;
}

bool StageLog::was_incomplete_before(std::uint64_t input, const Item& item) {
  const Loss loss{Loss::Kind::gap, item.status == Item::Status::gap ? 0 : item.real_samples};
  const Loss* before = saved_.loss_at(input);
  if (has_passed(input) && (before == nullptr || *before != loss)) return false;
  record_loss(input, loss);
  return true;
}

std::optional<Boundary> StageLog::shortcut(std::uint64_t output, std::uint64_t current) const {
  const Boundary boundary = saved_.boundary_before(output);
  return boundary.input > current ? std::optional(boundary) : std::nullopt;
}

void StageLog::jump_to(Boundary boundary) {
  outputs_ = boundary.output;
  record(boundary.input, 0, 0);
}

std::optional<Boundary> StageLog::take_shortcut(Input& input, std::uint64_t output, Access access) {
  const std::optional<Boundary> boundary = shortcut(output, input.position());
  if (!boundary) return std::nullopt;
  input.return_to(boundary->input, access);
  jump_to(*boundary);
  return boundary;
}

void StageLog::take(std::span<const std::uint64_t>& rest, std::uint64_t& number) {
  if (rest.empty())
    throw DataError("a checkpoint in the loader state is cut short; use the file as it was saved");
  number = rest.front();
  rest = rest.subspan(1);
}

void StageLog::refuse_to_guess() const {
  throw DataError(
      cat("cannot resume exactly: data that the saved run had read is now damaged or missing, and ",
          quote(id_.stage->name),
          " cannot find the places of the other samples without it; restore that data, or go on "
          "with the next epoch"));
}

}  // namespace wds::detail
