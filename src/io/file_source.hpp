#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "io/byte_source.hpp"

namespace wds {

/// Opens a regular file, or a named pipe, whose reads `stop` interrupts.
std::unique_ptr<ByteSource> open_file(const std::string& path, const std::stop_token& stop);

}  // namespace wds
