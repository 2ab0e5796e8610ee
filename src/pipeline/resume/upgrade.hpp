#pragma once

#include <cstdint>
#include <nlohmann/json_fwd.hpp>

namespace wds::detail {

inline constexpr std::uint64_t state_version = 3;

/// A state of version 1 or 2 as one of the newest version. Nothing else knows of the older ones.
nlohmann::json upgraded(nlohmann::json state);

}  // namespace wds::detail
