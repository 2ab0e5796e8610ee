#pragma once

#include <unordered_map>

#include "core/text.hpp"

/// Several samples may be made of one file, such as a photo with five captions. Their keys are "a", "a#wds-2"
/// and so on, and they share one hash, so that a fold holds all of them or none.
namespace wds {

inline constexpr std::string_view repeat_mark = "#wds-";

/// The key of the n-th sample that is made of the same file as `key`.
inline std::string repeated_key(const std::string& key, std::size_t nth) {
  return cat(key, repeat_mark, nth);
}

/// Tells samples apart that would be written with one key, as the repeats of a weighted view would.
class DistinctKeys {
 public:
  /// The key itself the first time, and after that a `repeated_key` that has not come yet.
  std::string add(const std::string& key) {
    std::size_t& uses = uses_[key];
    if (++uses == 1) return key;
    while (!uses_.emplace(repeated_key(key, uses), 1).second) ++uses;
    return repeated_key(key, uses);
  }

 private:
  std::unordered_map<std::string, std::size_t> uses_;
};

/// The hash that indexes store and folds go by.
inline std::uint64_t hash_of_key(std::string_view key, std::uint64_t salt = 0) {
  const std::size_t mark = key.find(repeat_mark);
  const bool is_in_folder = mark != std::string_view::npos && key.find('/', mark) != std::string_view::npos;
  return hash_of(is_in_folder ? key : key.substr(0, mark), salt);
}

}  // namespace wds
