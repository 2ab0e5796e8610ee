#pragma once

#include <map>
#include <string>
#include <tuple>

#include "pipeline/resume/checkpoint_log.hpp"

namespace wds::detail {

struct LogId {
  const LogSpec* stage = nullptr;
  unsigned stream = 0;
  std::uint64_t pass = 0;
  std::uint64_t part = 0;  ///< Above zero for the shards that a change has added to that pass.

  bool operator==(const LogId&) const = default;
  bool operator<(const LogId& other) const {
    if (stage != other.stage) return std::less()(stage, other.stage);
    return std::tie(stream, pass, part) < std::tie(other.stream, other.pass, other.part);
  }
};

/// All logs of one loader.
class Logs {
 public:
  /// The log with that id, which is empty if the stage has not run there.
  const CheckpointLog& find(const LogId& id) const {
    static const CheckpointLog empty;
    static const CheckpointLog forgotten = CheckpointLog::forgotten();
    const auto found = by_id.lower_bound(id);
    if (found == by_id.end() || !same_stream(found->first, id)) return empty;
    if (found->first == id) return found->second;
    return id.stage->rereads_old_passes ? forgotten : empty;
  }

  /// The same, for writing. Starting a pass drops the old passes that no resume will need.
  CheckpointLog& open(const LogId& id) {
    if (const auto found = by_id.find(id); found != by_id.end()) return found->second;
    const auto added = by_id.emplace(id, find(id)).first;
    auto old = by_id.lower_bound({id.stage, id.stream});
    const bool rereads = id.stage->rereads_old_passes;
    for (auto surplus = std::distance(old, added) - (rereads || id.stage->shared_by_workers ? 32 : 1);
         surplus > 0; --surplus)
      old = rereads && old->second.has_losses() ? std::next(old) : by_id.erase(old);
    return added->second;
  }

  /// For each stream, the newest of a stage's logs.
  std::map<unsigned, std::pair<LogId, const CheckpointLog*>> newest_of(const LogSpec& stage) const {
    std::map<unsigned, std::pair<LogId, const CheckpointLog*>> newest;
    for (auto own = by_id.lower_bound({&stage}); own != by_id.end() && own->first.stage == &stage; ++own)
      newest[own->first.stream] = {own->first, &own->second};
    return newest;
  }

  std::map<LogId, CheckpointLog> by_id;

 private:
  static bool same_stream(const LogId& a, const LogId& b) {
    return a.stage == b.stage && a.stream == b.stream;
  }
};

}  // namespace wds::detail
