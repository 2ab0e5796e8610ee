#pragma once

#include <functional>
#include <string>

namespace wds {

/// Receives one warning at a time, from any thread.
using WarningSink = std::function<void(const std::string& message)>;

/// Replaces the process's sink and returns the old one. An empty sink means standard error.
WarningSink set_warning_sink(WarningSink sink);

/// Sends a message to the sink.
void warn(const std::string& message);

}  // namespace wds
