#pragma once

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <exception>
#include <memory>
#include <span>
#include <stop_token>

#include "io/http/http_request.hpp"
#include "io/http/range_planner.hpp"
#include "io/http/request_window.hpp"
#include "io/http/response_headers.hpp"

namespace wds {

/// Connections that transfers share and reuse. It has no thread: all of its transfers advance whenever
/// one is waited for. For one thread at a time.
class HttpClient {
 public:
  HttpClient(IoOptions options, std::stop_token stop);

  /// Moves every transfer on, after waiting up to `patience` for something to do.
  void advance(std::chrono::duration<double> patience);

  CURLM* handle() const { return multi_.get(); }
  const IoOptions& options() const { return options_; }
  const std::stop_token& stop() const { return stop_; }
  RangePlanner& planner() { return planner_; }
  RequestWindow& window() { return window_; }

 private:
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_;
  IoOptions options_;
  std::stop_token stop_;
  RangePlanner planner_;
  RequestWindow window_;
};

/// One request, with its redirects. We follow those ourselves, since libcurl would take custom headers along.
class HttpTransfer {
 public:
  HttpTransfer(HttpClient& client, const HttpTarget& target, HttpRequest request);
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;
  ~HttpTransfer();

  /// Waits for the status and headers. False if the transfer failed first.
  bool await_answer();
  long status() const;
  std::optional<std::string> header(const char* name) const { return answered_.find(name); }
  /// The pause that the server asks for, by `Retry-After` or `RateLimit`; zero if none.
  std::chrono::seconds retry_after() const;
  /// How long the server took to begin its answer.
  std::chrono::duration<double> latency() const;
  /// The last request, with its credentials.
  const HttpRequest& sent() const { return sent_; }
  /// The URL that answered.
  const std::string& location() const { return request_.url; }

  /// Reads some of the body. Zero means that the transfer has ended, well or with `result()`.
  std::size_t read(std::span<std::byte> out);
  /// Reads the body, but stops once it has more than `most` bytes.
  std::string read_rest(std::uint64_t most);

  bool has_ended() const { return result_.has_value(); }
  CURLcode result() const { return result_.value_or(CURLE_OK); }
  std::string failure() const;
  /// The `errno` value that is likely behind a failure, or 0.
  int system_error() const;
  /// Whether we left it waiting so long that a server may fairly have hung up.
  bool was_neglected() const { return neglected_; }

 private:
  friend class HttpClient;
  using Clock = std::chrono::steady_clock;

  void start();
  void finish(CURLcode result);
  bool is_redirect() const;
  void refuse_protocol();
  static std::size_t on_header(char* data, std::size_t, std::size_t size, void* self) noexcept;
  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) noexcept;
  template <class Ready>
  void wait_until(Ready ready);
  curl_off_t bytes_moved() const;

  HttpClient& client_;
  const HttpTarget& target_;
  HttpRequest request_;
  HttpRequest sent_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{nullptr, curl_easy_cleanup};
  ResponseHeaders answered_;
  std::optional<CURLcode> result_;
  std::exception_ptr credentials_failure_;
  int socket_error_ = 0;
  unsigned redirects_ = 0;

  std::span<std::byte> room_;  // what is left of the waiting reader's buffer
  std::string held_;           // what arrived beyond that
  std::size_t held_start_ = 0;
  bool body_started_ = false;
  bool paused_ = false;
  Clock::time_point attended_;
  bool neglected_ = false;
};

}  // namespace wds
