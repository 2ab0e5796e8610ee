#include "pipeline/landmarks.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

auto first_after(const std::vector<Landmark>& marks, std::uint64_t position) {
  return std::partition_point(marks.begin(), marks.end(),
                              [&](const Landmark& mark) { return mark[0] <= position; });
}

}  // namespace

void Track::add(Landmark mark) {
  const std::scoped_lock lock(mutex_);
  if (!marks_.empty() && mark[0] <= marks_.back()[0]) return;
  const std::uint64_t newest = marks_.emplace_back(std::move(mark))[0];
  // A landmark goes once the gap that it leaves is at most half the gap's own age.
  for (std::size_t i = marks_.size() - 1; i-- > 1;) {
    if (2 * (marks_[i + 1][0] - marks_[i - 1][0]) <= newest - marks_[i + 1][0]) {
      marks_.erase(marks_.begin() + static_cast<std::ptrdiff_t>(i));
    }
  }
}

std::optional<Landmark> Track::at_or_before(std::uint64_t position, std::size_t size) const {
  const std::scoped_lock lock(mutex_);
  const auto later = first_after(marks_, position);
  if (later == marks_.begin() || std::prev(later)->size() < size) return std::nullopt;
  return *std::prev(later);
}

std::optional<Landmark> Track::after(std::uint64_t position, std::size_t size) const {
  const std::scoped_lock lock(mutex_);
  const auto later = first_after(marks_, position);
  if (later == marks_.end() || later->size() < size) return std::nullopt;
  return *later;
}

std::shared_ptr<Track> Landmarks::track(const std::string& stage, unsigned stream, std::uint64_t pass) {
  const std::scoped_lock lock(mutex_);
  const Key key{stage, stream, pass};
  std::shared_ptr<Track>& slot = live_[key];
  if (!slot) slot = inherited_.contains(key) ? inherited_[key] : std::make_shared<Track>();
  std::shared_ptr<Track> track = slot;
  // The consumer may still be in the pass before; any older one was short enough to read again.
  const auto first = live_.lower_bound({stage, stream, 0});
  const auto own = live_.find(key);
  if (first != own) live_.erase(first, std::prev(own));
  return track;
}

void Landmarks::clear() {
  const std::scoped_lock lock(mutex_);
  live_.clear();
  inherited_.clear();
}

nlohmann::json Landmarks::save() const {
  const std::scoped_lock lock(mutex_);
  nlohmann::json saved = nlohmann::json::array();
  for (const auto& [key, track] : live_.empty() ? inherited_ : live_) {
    const std::scoped_lock track_lock(track->mutex_);
    if (track->marks_.empty()) continue;
    const auto& [stage, stream, pass] = key;
    saved.push_back({{"stage", stage}, {"stream", stream}, {"pass", pass}, {"marks", track->marks_}});
  }
  return saved;
}

void Landmarks::inherit(const nlohmann::json& saved, const std::vector<std::string>& ignored_stages) {
  const std::scoped_lock lock(mutex_);
  for (const nlohmann::json& entry : saved) {
    const auto stage = entry.at("stage").get<std::string>();
    if (std::find(ignored_stages.begin(), ignored_stages.end(), stage) != ignored_stages.end()) continue;
    auto track = std::make_shared<Track>();
    for (Landmark& mark : entry.at("marks").get<std::vector<Landmark>>()) {
      if (mark.empty())
        throw DataError("the loader state has an empty landmark; use the file as it was saved");
      track->add(std::move(mark));
    }
    inherited_[{stage, entry.at("stream").get<unsigned>(), entry.at("pass").get<std::uint64_t>()}] = track;
  }
}

}  // namespace wds::detail
