#include "wds/pipeline/progress.hpp"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "core/text.hpp"

namespace wds {
namespace {

std::string clock_time(double seconds) {
  const auto whole = static_cast<std::uint64_t>(std::min(seconds, 1e9));
  const auto two_digits = [](std::uint64_t number) { return cat(number < 10 ? "0" : "", number); };
  return cat(whole >= 3600 ? cat(whole / 3600, ":", two_digits(whole / 60 % 60)) : cat(whole / 60), ":",
             two_digits(whole % 60));
}

}  // namespace

Progress::Progress(const std::string& label, std::optional<std::uint64_t> total, std::uint64_t done,
                   bool shown)
    : label_(printable(label)),
      total_(total),
      first_(done),
      done_(done),
      shown_(shown),
      terminal_(::isatty(STDERR_FILENO) != 0) {}

Progress::Progress(const LoaderBase& loader, std::uint64_t epoch)
    : Progress(cat("epoch ", epoch), loader.length(epoch), loader.resumes_in(epoch) ? loader.position() : 0,
               loader.rank().rank == 0) {}

Progress::~Progress() { print(true); }

void Progress::advance(std::uint64_t steps, const std::string& note) {
  done_ += steps;
  if (!note.empty()) note_ = note;
  if (Clock::now() - printed_ >= std::chrono::milliseconds(terminal_ ? 100 : 10'000)) print(false);
}

void Progress::print(bool final) {
  printed_ = Clock::now();
  if (!shown_) return;
  const double seconds = std::chrono::duration<double>(printed_ - start_).count();
  const double rate = static_cast<double>(done_ - first_) / std::max(seconds, 1e-6);
  const bool bounded =
      total_ && *total_ >= done_ && *total_ > 0;  // under Join a rank may step past its own total

  std::string line = label_ + " ";
  if (bounded && terminal_) {
    constexpr std::size_t width = 20;
    const std::size_t filled = width * done_ / *total_;
    line += cat("[", std::string(filled, '#'), std::string(width - filled, '.'), "] ");
  }
  line +=
      cat(done_, bounded ? cat("/", *total_) : "", ", ", fixed(rate, 1), "/s, ",
          bounded && !final && rate > 0 ? clock_time(static_cast<double>(*total_ - done_) / rate) + " left"
                                        : clock_time(seconds) + " elapsed",
          note_.empty() ? "" : ", " + printable(note_));
  winsize window{};
  if (terminal_ && ::ioctl(STDERR_FILENO, TIOCGWINSZ, &window) == 0 && window.ws_col > 0)
    line = line.substr(0, window.ws_col - 1U);
  std::fprintf(stderr, "%s%s%s", terminal_ ? "\r\x1b[K" : "", line.c_str(), final || !terminal_ ? "\n" : "");
}

}  // namespace wds
