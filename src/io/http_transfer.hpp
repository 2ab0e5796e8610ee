#pragma once

#include <curl/curl.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <span>
#include <stop_token>
#include <string>
#include <vector>

namespace wds {

/// Connections that transfers share and reuse. It has no thread: all of its transfers advance whenever
/// one is waited for. For one thread at a time.
class HttpClient {
 public:
  explicit HttpClient(std::stop_token stop);

  /// Moves every transfer on, after waiting up to `patience` for something to do.
  void advance(std::chrono::duration<double> patience);

  CURLM* handle() const { return multi_.get(); }
  const std::stop_token& stop() const { return stop_; }

 private:
  std::unique_ptr<CURLM, decltype(&curl_multi_cleanup)> multi_;
  std::stop_token stop_;
};

/// One GET request, with its redirects.
class HttpTransfer {
 public:
  HttpTransfer(HttpClient& client, const std::string& url, const std::vector<std::string>& headers);
  HttpTransfer(const HttpTransfer&) = delete;
  HttpTransfer& operator=(const HttpTransfer&) = delete;
  ~HttpTransfer();

  /// Waits for the status and headers. False if the transfer failed first.
  bool await_answer(std::chrono::duration<double> timeout);
  long status() const;
  std::optional<std::string> header(const char* name) const;
  std::chrono::seconds retry_after() const;

  /// Reads some of the body. Zero means that the transfer has ended, well or with `result()`.
  std::size_t read(std::span<std::byte> out, std::chrono::duration<double> timeout);

  CURLcode result() const { return result_.value_or(CURLE_OK); }
  std::string failure() const;

 private:
  friend class HttpClient;

  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) noexcept;
  template <class Ready>
  void wait_until(Ready ready, std::chrono::duration<double> timeout);
  void finish(CURLcode result);

  HttpClient& client_;
  std::unique_ptr<curl_slist, decltype(&curl_slist_free_all)> headers_{nullptr, curl_slist_free_all};
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<CURL, decltype(&curl_easy_cleanup)> easy_{curl_easy_init(), curl_easy_cleanup};
  std::optional<CURLcode> result_;
  std::span<std::byte> room_;  // what is left of the waiting reader's buffer
  std::string held_;           // what arrived beyond that
  std::size_t held_start_ = 0;
  bool body_started_ = false;
  bool paused_ = false;
};

}  // namespace wds
