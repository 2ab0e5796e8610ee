#include "wds/core/warning.hpp"

#include <cstdio>
#include <mutex>
#include <utility>

namespace wds {
namespace {

std::recursive_mutex sink_mutex;  // a sink may itself warn
WarningSink& current_sink() {
  static WarningSink sink;
  return sink;
}

}  // namespace

WarningSink set_warning_sink(WarningSink sink) {
  const std::scoped_lock lock(sink_mutex);
  return std::exchange(current_sink(), std::move(sink));
}

void warn(const std::string& message) {
  const std::scoped_lock lock(sink_mutex);
  if (current_sink()) {
    current_sink()(message);
  } else {
    std::fprintf(stderr, "wds: warning: %s\n", message.c_str());
  }
}

}  // namespace wds
