#pragma once

#include <string>
#include <string_view>

#include "format/index/offsets.hpp"

namespace wds {

/// The sample count in the first line of a DALI `.idx` file; nothing if the file is of another kind.
std::optional<std::uint64_t> count_in_dali_index(std::string_view head);

/// The offsets in a whole DALI `.idx` file. Throws `DataError`, which starts with `place`.
SampleStarts parse_dali_index(std::string_view text, const std::string& place);

}  // namespace wds
