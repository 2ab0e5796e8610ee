#pragma once

#include <memory>
#include <string>

#include "io/byte_sink.hpp"
#include "wds/io/options.hpp"

namespace wds {

/// Writes an object, in parts if it is large. It appears only at the commit.
std::unique_ptr<ByteSink> create_s3(const std::string& url, bool overwrite, const IoOptions& options);

}  // namespace wds
