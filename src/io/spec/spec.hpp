#pragma once

#include <string>
#include <vector>

#include "io/opener.hpp"

namespace wds {

/// The paths and URLs that a spec names, in order: `::` lists, brace patterns, globs and folders are
/// expanded. A glob or folder with no shard in it is an error.
std::vector<std::string> expand_spec(const std::string& spec, Opener& opener);

}  // namespace wds
