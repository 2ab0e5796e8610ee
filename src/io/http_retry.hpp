#pragma once

#include "io/http_transfer.hpp"
#include "wds/core/error.hpp"

namespace wds {

/// A server gave no usable answer, however often it was asked.
class Unreachable : public IoError {
 public:
  using IoError::IoError;
};

/// The attempts at one object since they last made progress. `place` starts a message.
class Attempts {
 public:
  explicit Attempts(const HttpClient& client) : client_(client) {}

  void renew() { failed_ = 0; }

  /// Pauses before the next attempt, or throws `Unreachable` if none is left.
  void count(const std::string& place, const std::string& cause,
             std::chrono::duration<double> asked_pause = {});

  /// The same for a transfer that broke. A fault that cannot pass throws at once.
  void count_break(const std::string& place, const HttpTransfer& transfer);

 private:
  const HttpClient& client_;
  unsigned failed_ = 0;
};

/// Whether asking again may get another answer.
inline bool may_pass(long status) { return status == 408 || status == 429 || status >= 500; }

struct HttpAnswer {
  long status = 0;
  std::string body{};
  Headers headers{};  ///< Only those that the library has a use for, by their names in lower case.

  bool ok() const { return status / 100 == 2; }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// The rest of a transfer's answer, with at least `most` bytes of its body.
HttpAnswer take_answer(HttpTransfer& transfer, std::uint64_t most);

/// Asks until the answer is whole and its status is not a passing one. For small bodies.
HttpAnswer fetch(HttpClient& client, const HttpTarget& target, const HttpRequest& request);

/// Throws the error that an unwanted status stands for.
[[noreturn]] void refuse(const HttpTarget& target, const HttpAnswer& answer);

}  // namespace wds
