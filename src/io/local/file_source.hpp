#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "wds/io/byte_source.hpp"

namespace wds {

/// Opens a regular file, or a named pipe, whose reads `stop` interrupts.
std::unique_ptr<ByteSource> open_file(const std::string& path, const std::stop_token& stop);

/// The shard called "-". It can be opened once in a process.
std::unique_ptr<ByteSource> open_standard_input(const std::stop_token& stop);

/// Whether opening `url` again gives the same bytes, unlike standard input or a named pipe.
bool can_reopen(const std::string& url);

}  // namespace wds
