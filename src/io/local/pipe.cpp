#include "io/local/pipe.hpp"

#include <poll.h>

#include <array>
#include <csignal>

#include "core/text.hpp"
#include "io/local/child_process.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::string command_in(const std::string& url) {
  if (secure_mode())
    throw UsageError(shown(url) + ": commands are not run under WDS_SECURE; name a path or URL, or unset it");
  return url.substr(url.find(':') + 1);
}

/// A command cannot be retried but may retry on its own, so it gets the time of all attempts at once.
std::chrono::duration<double> patience_of(const IoOptions& options) {
  return options.timeout * (options.retries + 1.0);
}

class PipeSource final : public SequentialSource {
 public:
  PipeSource(const std::string& url, const IoOptions& options, std::stop_token stop)
      : name_(shown(url)),
        patience_(patience_of(options)),
        stop_(std::move(stop)),
        child_(command_in(url), ChildProcess::Pipe::from_output) {}

 private:
  std::size_t produce(std::span<std::byte> out) override {
    while (child_.pipe()) {
      if (!child_.pipe().await(POLLIN, stop_, patience_)) {
        fail(cat("was silent for ", patience_.count(), " s; run it by hand, or allow a longer timeout"));
      }
      const ssize_t got = ::read(child_.pipe().get(), out.data(), out.size());
      if (got > 0) return static_cast<std::size_t>(got);
      if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
      if (const auto failure = child_.finish(stop_, patience_))
        fail(*failure + "; see its messages, or run it by hand");
    }
    return 0;
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw IoError(cat(name_, ", byte ", offset(), ": the command ", cause));
  }

  std::string name_;
  std::chrono::duration<double> patience_;
  std::stop_token stop_;
  ChildProcess child_;
};

/// `write`, with an error in place of the SIGPIPE that would end the application.
ssize_t write_without_signal(const Descriptor& pipe, std::string_view bytes) {
  sigset_t broken;
  sigset_t before;
  ::sigemptyset(&broken);
  ::sigaddset(&broken, SIGPIPE);
  ::pthread_sigmask(SIG_BLOCK, &broken, &before);
  const ssize_t written = ::write(pipe.get(), bytes.data(), bytes.size());
  const int code = errno;
  const timespec no_wait{};
  ::sigtimedwait(&broken, nullptr, &no_wait);
  ::pthread_sigmask(SIG_SETMASK, &before, nullptr);
  errno = code;
  return written;
}

class PipeSink final : public ByteSink {
 public:
  PipeSink(const std::string& url, const IoOptions& options)
      : name_(shown(url)),
        patience_(patience_of(options)),
        child_(command_in(url), ChildProcess::Pipe::to_input) {}

  void write(std::string_view bytes) override {
    while (!bytes.empty()) {
      if (!child_.pipe().await(POLLOUT, {}, patience_))
        fail(cat("took no input for ", patience_.count(), " s"));
      const ssize_t written = write_without_signal(child_.pipe(), bytes);
      if (written >= 0) {
        bytes.remove_prefix(static_cast<std::size_t>(written));
      } else if (errno != EINTR && errno != EAGAIN) {
        fail(child_.finish({}, patience_).value_or("ended before it had read the whole shard"));
      }
    }
  }

  void commit() override {
    if (const auto failure = child_.finish({}, std::nullopt)) fail(*failure);
  }

 private:
  [[noreturn]] void fail(const std::string& cause) const {
    throw IoError(cat(name_, ": the shard was not written, since the command ", cause,
                      "; see its messages, or run it by hand"));
  }

  std::string name_;
  std::chrono::duration<double> patience_;
  ChildProcess child_;
};

}  // namespace

bool secure_mode() { return environment("WDS_SECURE").value_or("0") != "0"; }

std::unique_ptr<ByteSource> open_pipe(const std::string& url, const IoOptions& options,
                                      const std::stop_token& stop) {
  return std::make_unique<PipeSource>(url, options, stop);
}

std::string output_of(const std::string& command, const std::string& place,
                      std::chrono::duration<double> timeout, const std::stop_token& stop) {
  constexpr std::size_t most = std::size_t{1} << 20U;
  if (secure_mode()) throw IoError(place + " is not run under WDS_SECURE; pass the credentials, or unset it");
  const auto fail = [&](const std::string& cause) {
    throw IoError(cat(place, " ", cause, "; run it by hand"));
  };
  ChildProcess child(command, ChildProcess::Pipe::from_output);
  std::string output;
  std::array<char, 4096> block{};
  while (true) {
    if (!child.pipe().await(POLLIN, stop, timeout)) fail(cat("was silent for ", timeout.count(), " s"));
    const ssize_t got = ::read(child.pipe().get(), block.data(), block.size());
    if (got < 0 && (errno == EINTR || errno == EAGAIN)) continue;
    if (got <= 0) break;
    output.append(block.data(), static_cast<std::size_t>(got));
    if (output.size() > most) fail("prints more than a megabyte");
  }
  const std::optional<std::string> failure = child.finish(stop, timeout);
  if (failure && failure->ends_with(" 127"))
    throw IoError(place + " was not found; install it, or correct the PATH");
  if (failure) fail(*failure);
  return output;
}

std::unique_ptr<ByteSink> create_pipe(const std::string& url, const IoOptions& options) {
  return std::make_unique<PipeSink>(url, options);
}

}  // namespace wds
