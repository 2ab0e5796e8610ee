#pragma once

#include <string>

#include "format/index/index_file.hpp"

namespace wds {

/// Appends the shards that a WebDataset YAML spec names. docs/formats.md describes it.
void parse_yaml_spec(Opener& opener, const std::string& url, const std::string& text, ShardList& shards);

}  // namespace wds
