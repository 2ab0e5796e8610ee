#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <nlohmann/json_fwd.hpp>
#include <optional>
#include <string>
#include <tuple>
#include <vector>

namespace wds::detail {

/// "Output number `[0]` of this stage follows from these other numbers." Only ever a shortcut.
using Landmark = std::vector<std::uint64_t>;

/// The landmarks of one stage, stream and pass. They thin out with age, so that any recent position has
/// one not much further back than itself, and nobody needs to know what later stages still hold.
class Track {
 public:
  /// Ignored unless it is the furthest yet.
  void add(Landmark mark);

  /// The last landmark at or before `position`, if it has at least `size` numbers.
  std::optional<Landmark> at_or_before(std::uint64_t position, std::size_t size) const;

  /// The first one after it.
  std::optional<Landmark> after(std::uint64_t position, std::size_t size) const;

 private:
  friend class Landmarks;
  mutable std::mutex mutex_;
  std::vector<Landmark> marks_;
};

/// All tracks of a loader. Safe from many threads.
class Landmarks {
 public:
  std::shared_ptr<Track> track(const std::string& stage, unsigned stream, std::uint64_t pass);

  void clear();
  nlohmann::json save() const;

  /// Adds saved tracks, to be taken up by the stages that ask for them.
  void inherit(const nlohmann::json& saved, const std::vector<std::string>& ignored_stages);

 private:
  using Key = std::tuple<std::string, unsigned, std::uint64_t>;
  using Tracks = std::map<Key, std::shared_ptr<Track>>;

  mutable std::mutex mutex_;
  Tracks live_;
  Tracks inherited_;
};

}  // namespace wds::detail
