#pragma once

#include <sys/types.h>

#include <optional>
#include <string>

#include "io/local/descriptor.hpp"

namespace wds {

/// A shell command with a pipe to its input or from its output. Whatever it has started ends when this is
/// destroyed, or when our process dies.
class ChildProcess {
 public:
  enum class Pipe { from_output, to_input };

  ChildProcess(const std::string& command, Pipe direction);
  ChildProcess(const ChildProcess&) = delete;
  ChildProcess& operator=(const ChildProcess&) = delete;
  ~ChildProcess() { kill_all(); }

  /// Our end, which does not block.
  const Descriptor& pipe() const { return pipe_; }

  /// Closes the pipe and waits for the command. Returns how it failed, or nothing if it succeeded.
  std::optional<std::string> finish(const std::stop_token& stop,
                                    std::optional<std::chrono::duration<double>> timeout);

 private:
  void kill_all();

  Descriptor pipe_;
  Descriptor lifeline_;
  pid_t guard_ = 0;  // leads the process group
  pid_t command_ = 0;
};

}  // namespace wds
