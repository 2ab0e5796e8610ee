#include "io/local/descriptor.hpp"

#include <poll.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <array>
#include <cerrno>

#include "core/cancel.hpp"
#include "core/errors.hpp"

namespace wds {

bool Descriptor::await(short events, const std::stop_token& stop,
                       std::optional<std::chrono::duration<double>> timeout) const {
  std::array<pollfd, 2> watched{{{number_, events, 0}, {-1, POLLIN, 0}}};
  if (::poll(watched.data(), 1, 0) > 0) return true;

  const Descriptor stopped(::eventfd(0, EFD_CLOEXEC));
  if (!stopped) throw_system_error("cannot wait for a pipe", errno, "check the limits of this process");
  watched[1].fd = stopped.get();
  const std::stop_callback wake(stop, [&] { ::eventfd_write(stopped.get(), 1); });
  const int milliseconds = timeout ? static_cast<int>(std::min(timeout->count() * 1000, 2e9)) : -1;
  int ready = 0;
  while ((ready = ::poll(watched.data(), watched.size(), milliseconds)) < 0 && errno == EINTR) {
  }
  throw_if_stopped(stop);
  return ready != 0;
}

}  // namespace wds
