#include "io/local/child_process.hpp"

#include <fcntl.h>
#include <spawn.h>
#include <sys/wait.h>

#include <array>
#include <csignal>

#include "core/cancel.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

[[noreturn]] void fail_to_start(int code) {
  throw_system_error("cannot start a pipe: command", code, "check the limits on processes and open files");
}

/// The ends for reading and for writing.
std::pair<Descriptor, Descriptor> make_pipe() {
  std::array<int, 2> ends{};
  if (::pipe2(ends.data(), O_CLOEXEC) != 0) fail_to_start(errno);
  return {Descriptor(ends[0]), Descriptor(ends[1])};
}

/// Starts a shell in process group `group`, or a new one for 0, with `end` as its descriptor `number`.
pid_t start_shell(std::string script, pid_t group, const Descriptor& end, int number) {
  posix_spawn_file_actions_t files;
  ::posix_spawn_file_actions_init(&files);
  ::posix_spawn_file_actions_adddup2(&files, end.get(), number);
  if (number != STDIN_FILENO)
    ::posix_spawn_file_actions_addopen(&files, STDIN_FILENO, "/dev/null", O_RDONLY, 0);

  posix_spawnattr_t attributes;
  sigset_t signals;
  ::posix_spawnattr_init(&attributes);
  ::posix_spawnattr_setflags(&attributes,
                             POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  ::posix_spawnattr_setpgroup(&attributes, group);
  ::sigemptyset(&signals);
  ::posix_spawnattr_setsigmask(&attributes, &signals);
  ::sigaddset(&signals, SIGPIPE);
  ::posix_spawnattr_setsigdefault(&attributes, &signals);

  std::string shell = "/bin/sh";
  std::string flag = "-c";
  const std::array<char*, 4> arguments{shell.data(), flag.data(), script.data(), nullptr};
  pid_t child = 0;
  const int code = ::posix_spawn(&child, shell.c_str(), &files, &attributes, arguments.data(), environ);
  ::posix_spawnattr_destroy(&attributes);
  ::posix_spawn_file_actions_destroy(&files);
  if (code != 0) fail_to_start(code);
  return child;
}

void reap(pid_t child) {
  while (child != 0 && ::waitpid(child, nullptr, 0) < 0 && errno == EINTR) {
  }
}

}  // namespace

ChildProcess::ChildProcess(const std::string& command, Pipe direction) {
  const bool reading = direction == Pipe::from_output;
  auto [output, input] = make_pipe();
  auto [watched, lifeline] = make_pipe();
  lifeline_ = std::move(lifeline);
  // Nothing is ever sent, so the read ends only when our process does, however it dies.
  guard_ = start_shell("read line; kill -KILL 0", 0, watched, STDIN_FILENO);
  ::setpgid(guard_, guard_);  // Under qemu, posix_spawn returns before the child has made its group.
  try {
    command_ = start_shell(command, guard_, reading ? input : output, reading ? STDOUT_FILENO : STDIN_FILENO);
  } catch (...) {
    kill_all();
    throw;
  }
  pipe_ = std::move(reading ? output : input);
  ::fcntl(pipe_.get(), F_SETFL, O_NONBLOCK);
  ::fcntl(pipe_.get(), F_SETPIPE_SZ, 1 << 20);
}

std::optional<std::string> ChildProcess::finish(const std::stop_token& stop,
                                                std::optional<std::chrono::duration<double>> timeout) {
  pipe_ = Descriptor();
  int status = 0;
  pid_t ended = 0;
  for (std::chrono::duration<double> waited{}, pause(1e-4);
       (ended = ::waitpid(command_, &status, WNOHANG)) == 0; waited += pause) {
    if (timeout && waited > *timeout) return "closed its output but did not end";
    sleep_for(pause = std::min(2 * pause, std::chrono::duration<double>(0.05)), stop);
  }
  command_ = 0;
  if (ended < 0) return "left no exit status, as happens when the program ignores SIGCHLD";
  if (WIFSIGNALED(status)) return cat("was killed by signal ", WTERMSIG(status));
  if (WEXITSTATUS(status) != 0) return cat("failed with exit status ", WEXITSTATUS(status));
  return std::nullopt;
}

void ChildProcess::kill_all() {
  ::kill(-guard_, SIGKILL);
  if (command_ != 0) ::kill(command_, SIGKILL);  // it may have left the group
  reap(command_);
  reap(guard_);
}

}  // namespace wds
