#include "wds/pipeline/loader.hpp"

#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "io/opener.hpp"
#include "pipeline/engine.hpp"
#include "wds/core/error.hpp"
#include "wds/io/files.hpp"

namespace wds {

detail::EpochRun::EpochRun(std::shared_ptr<Engine> engine, std::uint64_t epoch)
    : engine_(std::move(engine)), ticket_(engine_->start(epoch)) {}

detail::EpochRun::~EpochRun() { engine_->stop(ticket_); }

std::optional<detail::Item> detail::EpochRun::next() { return engine_->next(ticket_); }

LoaderBase::LoaderBase(detail::PlanPtr plan, LoaderOptions options)
    : engine_(std::make_shared<detail::Engine>(std::move(plan), std::move(options))) {}

std::unique_ptr<detail::EpochRun> LoaderBase::start(std::uint64_t epoch) {
  return std::make_unique<detail::EpochRun>(engine_, epoch);
}

std::uint64_t LoaderBase::next_epoch() const { return engine_->next_epoch(); }

const RankInfo& LoaderBase::rank() const { return engine_->job().rank; }

std::uint64_t LoaderBase::current_epoch() const { return engine_->position().epoch; }

std::uint64_t LoaderBase::position() const { return engine_->position().items; }

std::optional<std::uint64_t> LoaderBase::length(std::optional<std::uint64_t> epoch) const {
  return engine_->job().open(epoch.value_or(current_epoch()), true).length().count;
}

bool LoaderBase::resumes_in(std::uint64_t epoch) const { return engine_->resumes_in(epoch); }

std::size_t LoaderBase::real_samples() const { return engine_->real_samples(); }

nlohmann::json LoaderBase::state() const { return detail::save_state(engine_->job(), engine_->position()); }

void LoaderBase::save_state(const std::filesystem::path& path) const {
  write_atomically(path, state().dump() + "\n");
}

void LoaderBase::resume(const nlohmann::json& state) { engine_->resume(state); }

void LoaderBase::resume_from(const std::vector<std::filesystem::path>& paths) {
  nlohmann::json states = nlohmann::json::array();
  for (const std::filesystem::path& path : paths) {
    const Bytes text = Bytes::copy_of(Opener({}).read_whole(std::filesystem::absolute(path)));
    try {
      states.push_back(decode_json(text, {}).json());
    } catch (const DataError& error) {
      throw DataError(cat(printable(path.string()), ": not a loader state: ", error.what()));
    }
  }
  resume(states);
}

std::vector<std::pair<std::string, std::string>> LoaderBase::identity() const {
  detail::Job& job = engine_->job();
  // Only the even split lets counts decide who reads what; elsewhere a rank may simply lack a sidecar.
  return {{"seed", cat(job.run.options.seed)},
          {"shards", job.digests().names},
          {"pipeline", job.program.description()},
          {"sample counts", job.program.flow.even ? job.digests().counts : ""}};
}

SkipCounts LoaderBase::skipped() const { return engine_->job().run.skipped(); }

LoaderStats LoaderBase::stats() const { return engine_->stats(); }

}  // namespace wds
