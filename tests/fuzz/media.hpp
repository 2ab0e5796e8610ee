#pragma once

#include <map>
#include <string>

#include "wds/core/bytes.hpp"
#include "wds/core/limits.hpp"

namespace test {

/// The fuzzers of pictures and sound, by name. Each aborts if we read a file otherwise than its reference
/// library.
std::map<std::string, void (*)(const wds::Bytes&, const wds::Limits&)> media_targets();

}  // namespace test
