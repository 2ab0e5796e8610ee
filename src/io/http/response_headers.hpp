#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>

#include "wds/io/options.hpp"

namespace wds {

/// The headers of an HTTP response, gathered from its lines. libcurl keeps them itself only from 7.83 on.
class ResponseHeaders {
 public:
  /// Takes the next line, with its line end. False if the headers have grown past any sensible size.
  bool add_line(std::string_view line);

  /// The value of the first header with that name, in any case.
  std::optional<std::string> find(std::string_view name) const;

  /// The pause that `Retry-After` asks for, in seconds or by a date; zero if none.
  std::chrono::seconds retry_after() const;
  /// How long `RateLimit` says that no request is left; zero if some are.
  std::chrono::seconds time_to_reset() const;

 private:
  Headers values_;
  std::string last_name_;  // Empty if the last line was not kept.
  std::size_t bytes_ = 0;
  bool has_ended_ = false;
};

}  // namespace wds
