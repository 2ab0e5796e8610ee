#include "wds/pipeline/loader.hpp"

#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "io/opener.hpp"
#include "pipeline/loader/engine.hpp"
#include "wds/core/error.hpp"
#include "wds/io/files.hpp"

namespace wds {
namespace {

nlohmann::json states_in(const std::vector<std::filesystem::path>& paths) {
  nlohmann::json states = nlohmann::json::array();
  for (const std::filesystem::path& path : paths) {
    const Bytes text = Bytes::copy_of(Opener({}).read_whole(std::filesystem::absolute(path)));
    try {
      const nlohmann::json saved = decode_json(text, {}).json();
      for (const nlohmann::json& state : saved.is_array() ? saved : nlohmann::json::array({saved}))
        states.push_back(state);
    } catch (const DataError& error) {
      throw DataError(cat(printable(path.string()), ": not a loader state: ", error.what()));
    }
  }
  return states;
}

}  // namespace

EpochBase::EpochBase(std::shared_ptr<detail::Engine> engine, std::uint64_t epoch)
    : engine_(std::move(engine)), ticket_(engine_->start(epoch)) {}

EpochBase& EpochBase::operator=(EpochBase&& other) noexcept {
  const EpochBase replaced(std::move(*this));
  engine_ = std::move(other.engine_);
  ticket_ = other.ticket_;
  return *this;
}

EpochBase::~EpochBase() {
  if (engine_) engine_->stop(ticket_);
}

bool EpochBase::wait_for(std::chrono::nanoseconds timeout) {
  constexpr std::chrono::nanoseconds longest = std::chrono::hours(24 * 365);
  return engine_->wait_until(ticket_, detail::Clock::now() + std::min(timeout, longest));
}

std::optional<std::size_t> EpochBase::next_real_samples() {
  while (!wait_for(std::chrono::hours(1))) {
  }
  if (const detail::Item* item = engine_->peek()) return item->real_samples;
  next_item();  // It records the end, or throws the error.
  return std::nullopt;
}

std::optional<detail::Item> EpochBase::next_item() {
  std::optional<detail::Item> item = engine_->next(ticket_);
  if (!item) engine_->wait_for_ranks(ticket_, detail::Clock::time_point::max());
  return item;
}

LoaderBase::LoaderBase(detail::PlanPtr plan, LoaderOptions options)
    : engine_(std::make_shared<detail::Engine>(std::move(plan), std::move(options))) {}

std::uint64_t LoaderBase::next_epoch() const { return engine_->next_epoch(); }

const RankInfo& LoaderBase::rank() const { return engine_->rank(); }

std::uint64_t LoaderBase::current_epoch() const { return engine_->progress().position.epoch; }

std::uint64_t LoaderBase::position() const { return engine_->progress().position.items; }

std::optional<std::uint64_t> LoaderBase::length(std::optional<std::uint64_t> epoch) const {
  return engine_->length(epoch.value_or(current_epoch()));
}

bool LoaderBase::resumes_in(std::uint64_t epoch) const { return engine_->resumes_in(epoch); }

bool LoaderBase::finished() const { return engine_->progress().position.finished; }

std::size_t LoaderBase::real_samples() const { return engine_->real_samples(); }

nlohmann::json LoaderBase::state() const { return engine_->state(); }

void LoaderBase::save_state(const std::filesystem::path& path) const {
  write_atomically(path, state().dump() + "\n");
}

void LoaderBase::resume(const nlohmann::json& state) { engine_->resume(state); }

void LoaderBase::resume_from(const std::vector<std::filesystem::path>& paths) { resume(states_in(paths)); }

std::vector<std::string> LoaderBase::continue_from(const nlohmann::json& state) {
  return engine_->resume(state, true);
}

std::vector<std::string> LoaderBase::continue_from_files(const std::vector<std::filesystem::path>& paths) {
  return continue_from(states_in(paths));
}

std::uint64_t LoaderBase::skip(std::uint64_t steps, std::optional<std::uint64_t> epoch) {
  return engine_->skip(steps, epoch);
}

detail::Item LoaderBase::item_at(std::uint64_t step, const PeekOptions& options) const {
  return engine_->item_at(step, options);
}

std::vector<SourceReport> LoaderBase::sources() const { return engine_->sources(); }

double LoaderBase::weight() const { return engine_->weight(); }

unsigned LoaderBase::replicas() const { return engine_->options().replicas; }

std::vector<std::pair<std::string, std::string>> LoaderBase::identity() const { return engine_->identity(); }

SkipCounts LoaderBase::skipped() const { return engine_->progress().skipped; }

LoaderStats LoaderBase::stats() const { return engine_->stats(); }

}  // namespace wds
