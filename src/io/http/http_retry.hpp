#pragma once

#include "io/http/http_transfer.hpp"
#include "wds/core/error.hpp"

namespace wds {

/// A server gave no usable answer, however often it was asked.
class Unreachable : public IoError {
 public:
  using IoError::IoError;
};

/// A status of 403, which object stores also give for a missing object.
class Forbidden : public NotFoundError {
 public:
  using NotFoundError::NotFoundError;
};

struct HttpAnswer;

/// The attempts at one object since they last made progress. `place` starts a message.
class Attempts {
 public:
  explicit Attempts(const HttpClient& client) : client_(client) {}

  void renew() {
    failed_ = 0;
    time_asked_ = {};
    has_renewed_credentials_ = false;
  }

  /// Pauses before the next attempt, or throws `Unreachable` if none is left.
  void count(const std::string& place, const std::string& cause,
             std::chrono::duration<double> asked_pause = {});

  /// The same for a status that may pass. The pauses that the server asks for may add up to an hour, and
  /// waiting out a rate limit uses up no attempt.
  void count_status(const std::string& place, long status, std::chrono::seconds asked_pause,
                    const std::string& code = "");

  /// Acts on a refusal that names another region or expired credentials, once each. Says whether to ask
  /// again.
  bool adapt(const HttpTarget& target, const HttpRequest& sent, const HttpAnswer& answer);

  /// The same as `count`, for a transfer that broke. A fault that cannot pass throws at once.
  void count_break(const std::string& place, const HttpTransfer& transfer);

 private:
  const HttpClient& client_;
  unsigned failed_ = 0;
  std::chrono::duration<double> time_asked_{};
  bool has_renewed_credentials_ = false;
  bool has_moved_ = false;
};

/// Whether asking again may get another answer.
inline bool may_pass(long status) {
  return status == 408 || status == 429 || (status >= 500 && status != 501);
}

struct HttpAnswer {
  long status = 0;
  std::string body{};
  Headers headers{};  ///< Only those that the library has a use for, by their names in lower case.

  bool ok() const { return status / 100 == 2; }
  /// The code in an object store's error document. Its other parts may quote credentials.
  std::string error_code() const;
  /// Whether a store has refused a header, such as a condition, that it does not know.
  bool is_not_implemented() const { return status == 501 || (!ok() && error_code() == "NotImplemented"); }
  std::string header(const std::string& name) const { return headers.contains(name) ? headers.at(name) : ""; }
};

/// Whether a `Content-Encoding` tells how an object was uploaded to S3, which has undone that already.
bool is_upload_encoding(std::string_view encoding);

/// The rest of a transfer's answer, with at least `most` bytes of its body.
HttpAnswer take_answer(HttpTransfer& transfer, std::uint64_t most);

/// Asks until the answer is whole and its status is not a passing one. For small bodies.
HttpAnswer fetch(HttpClient& client, const HttpTarget& target, HttpRequest request);

/// Throws the error that an unwanted status stands for.
[[noreturn]] void refuse(const HttpTarget& target, const HttpAnswer& answer);

}  // namespace wds
