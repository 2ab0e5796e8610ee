#pragma once

#include <memory>
#include <string>

#include "io/byte_sink.hpp"
#include "wds/io/options.hpp"

/// `pipe:COMMAND`. A command that fails is an error; one that is stopped early is not.
namespace wds {

/// Whether `WDS_SECURE` forbids commands and rewriting.
bool secure_mode();

std::unique_ptr<ByteSource> open_pipe(const std::string& url, const IoOptions& options,
                                      const std::stop_token& stop);

/// All that a command of the user's settings prints, such as credentials. Errors start with `place`.
std::string output_of(const std::string& command, const std::string& place,
                      std::chrono::duration<double> timeout, const std::stop_token& stop);

/// Without a commit, the command is killed before it sees the end of its input.
std::unique_ptr<ByteSink> create_pipe(const std::string& url, const IoOptions& options);

}  // namespace wds
