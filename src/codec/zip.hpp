#pragma once

#include "wds/core/limits.hpp"
#include "wds/core/value.hpp"

namespace wds {

/// The files in a zip archive as bytes, by name, with their checksums verified.
Fields unzip(const Bytes& bytes, const Limits& limits);

}  // namespace wds
