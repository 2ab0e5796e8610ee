#include "io/local/file_source.hpp"

#include <fcntl.h>
#include <poll.h>

#include <sys/stat.h>

#include <atomic>
#include <cerrno>

#include "core/cancel.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "io/byte_ranges.hpp"
#include "io/local/descriptor.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

[[noreturn]] void fail_to_read(const std::string& path, std::uint64_t offset, int code) {
  throw_system_error(cat(printable(path), ", byte ", offset, ": cannot read"), code, "check the storage");
}

class FileSource final : public ByteSource {
 public:
  FileSource(std::string path, Descriptor file, std::uint64_t size, std::stop_token stop)
      : path_(std::move(path)), file_(std::move(file)), size_(size), stop_(std::move(stop)) {}

  std::size_t read(std::span<std::byte> out) override {
    throw_if_stopped(stop_);
    if (offset_ > size_) return 0;
    if (next_expected_ < expected_.size()) fetch_ahead();
    ssize_t got = 0;
    while ((got = ::pread(file_.get(), out.data(), out.size(), static_cast<off_t>(offset_))) < 0) {
      if (errno != EINTR) fail_to_read(path_, offset_, errno);
    }
    offset_ += static_cast<std::size_t>(got);
    return static_cast<std::size_t>(got);
  }

  void seek(std::uint64_t offset, std::optional<std::uint64_t> /*until*/) override { offset_ = offset; }
  std::optional<std::uint64_t> size() const override { return size_; }

  // The kernel's own read-ahead would fetch the gaps from the disk too.
  void expect(const std::vector<ByteRange>& ranges) override {
    constexpr std::uint64_t small_gap = std::uint64_t{16} << 10U;
    constexpr std::uint64_t longest = std::uint64_t{128} << 10U;  // The kernel may cut longer advice short.
    const std::vector<ByteRange> joined = join_ranges(ranges, small_gap);
    expected_.clear();
    next_expected_ = next_fetched_ = 0;
    if (joined.size() < 2) return;
    for (const auto [begin, end] : joined) {
      for (std::uint64_t at = begin; at < end; at += longest)
        expected_.push_back({at, std::min(end, at + longest)});
    }
    ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_RANDOM);
  }

 private:
  void fetch_ahead() {
    constexpr std::size_t ranges_ahead = 32;
    next_expected_ = find_range(expected_, next_expected_, offset_);
    next_fetched_ = std::max(next_fetched_, next_expected_);
    for (; next_fetched_ < std::min(expected_.size(), next_expected_ + ranges_ahead); ++next_fetched_) {
      const auto [begin, end] = expected_[next_fetched_];
      ::posix_fadvise(file_.get(), static_cast<off_t>(begin), static_cast<off_t>(end - begin),
                      POSIX_FADV_WILLNEED);
    }
  }

  std::string path_;
  Descriptor file_;
  std::uint64_t size_;
  std::stop_token stop_;
  std::uint64_t offset_ = 0;
  std::vector<ByteRange> expected_;
  std::size_t next_expected_ = 0;
  std::size_t next_fetched_ = 0;
};

class FifoSource final : public SequentialSource {
 public:
  FifoSource(std::string path, Descriptor fifo, std::stop_token stop)
      : path_(std::move(path)), fifo_(std::move(fifo)), stop_(std::move(stop)) {}

 private:
  std::size_t produce(std::span<std::byte> out) override {
    while (true) {
      fifo_.await(POLLIN, stop_);
      const ssize_t got = ::read(fifo_.get(), out.data(), out.size());
      if (got >= 0) return static_cast<std::size_t>(got);
      if (errno != EINTR && errno != EAGAIN) fail_to_read(path_, offset(), errno);
    }
  }

  std::string path_;
  Descriptor fifo_;
  std::stop_token stop_;
};

}  // namespace

std::unique_ptr<ByteSource> open_standard_input(const std::stop_token& stop) {
  static std::atomic<bool> taken = false;
  if (taken.exchange(true)) {
    throw UsageError(
        "standard input can be read only once, by one worker in one epoch; name a file or a pipe: command "
        "instead");
  }
  Descriptor input(::fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 0));
  if (!input) fail_to_read("standard input", 0, errno);
  return std::make_unique<FifoSource>("standard input", std::move(input), stop);
}

bool can_reopen(const std::string& url) {
  const auto path = local_path(url);
  struct stat status {};
  return url != "-" && (!path || (::stat(path->c_str(), &status) == 0 && S_ISREG(status.st_mode)));
}

std::unique_ptr<ByteSource> open_file(const std::string& path, const std::stop_token& stop) {
  // Without O_NONBLOCK, opening a named pipe waits for its writer, and nothing could interrupt that.
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK));
  struct stat status {};
  if (!file || ::fstat(file.get(), &status) != 0) {
    const int code = errno;
    const std::string failure = shown(path) + ": cannot open";
    if (code == ENOENT)
      throw NotFoundError(cat(failure, ": ", error_text(code), "; check the path or the pattern"));
    throw_system_error(failure, code, "check the path and its permissions");
  }
  if (S_ISREG(status.st_mode))
    return std::make_unique<FileSource>(path, std::move(file), status.st_size, stop);
  return std::make_unique<FifoSource>(path, std::move(file), stop);
}

}  // namespace wds
