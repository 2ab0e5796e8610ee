#include "io/http_transfer.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr std::size_t most_held = std::size_t{2} << 20U;
constexpr long receive_size = 256L << 10U;

CURLM* new_multi() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = initialised == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr) throw IoError("libcurl could not start; check the limits on memory and open files");
  // A paused HTTP/2 stream goes on buffering while another one on its connection is read.
  curl_multi_setopt(multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
  return multi;
}

}  // namespace

HttpClient::HttpClient(std::stop_token stop)
    : multi_(new_multi(), curl_multi_cleanup), stop_(std::move(stop)) {}

void HttpClient::advance(std::chrono::duration<double> patience) {
  if (patience.count() > 0) {
    const std::stop_callback wake(stop_, [this] { curl_multi_wakeup(handle()); });
    curl_multi_poll(handle(), nullptr, 0,
                    static_cast<int>(std::ceil(std::min(patience.count(), 60.0) * 1000)), nullptr);
    throw_if_stopped(stop_);
  }
  int count = 0;
  curl_multi_perform(handle(), &count);
  while (const CURLMsg* message = curl_multi_info_read(handle(), &count)) {
    char* transfer = nullptr;
    curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
    reinterpret_cast<HttpTransfer*>(transfer)->finish(message->data.result);
  }
}

HttpTransfer::HttpTransfer(HttpClient& client, const std::string& url,
                           const std::vector<std::string>& headers)
    : client_(client) {
  for (const std::string& header : headers)
    headers_.reset(curl_slist_append(headers_.release(), header.c_str()));
  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(easy_.get(), option, value); };
  set(CURLOPT_URL, url.c_str());
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_USERAGENT, "libwds");
  set(CURLOPT_PROTOCOLS_STR, "http,https");
  set(CURLOPT_REDIR_PROTOCOLS_STR, "http,https");
  set(CURLOPT_FOLLOWLOCATION, 1L);
  set(CURLOPT_MAXREDIRS, 10L);
  set(CURLOPT_ACCEPT_ENCODING, "identity");  // asks for none, but undoes one that comes anyway
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_BUFFERSIZE, receive_size);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_WRITEFUNCTION, &on_body);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_PRIVATE, this);
  // The curl program reads these variables; the library does not.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto file = environment(name)) set(CURLOPT_CAINFO, file->c_str());
  }
  if (const auto folder = environment("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder->c_str());
  if (curl_multi_add_handle(client_.handle(), easy_.get()) != CURLM_OK) result_ = CURLE_FAILED_INIT;
}

HttpTransfer::~HttpTransfer() { curl_multi_remove_handle(client_.handle(), easy_.get()); }

void HttpTransfer::finish(CURLcode result) {
  result_ = result;
  curl_multi_remove_handle(client_.handle(), easy_.get());
}

std::size_t HttpTransfer::on_body(char* data, std::size_t /*unit*/, std::size_t size, void* self) noexcept {
  auto& transfer = *static_cast<HttpTransfer*>(self);
  transfer.body_started_ = true;
  if (transfer.held_.size() >= most_held) {
    transfer.paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  const std::size_t direct = std::min(size, transfer.room_.size());
  std::copy_n(reinterpret_cast<const std::byte*>(data), direct, transfer.room_.begin());
  transfer.room_ = transfer.room_.subspan(direct);
  transfer.held_.append(data + direct, size - direct);
  return size;
}

// The clock runs only in here, so a consumer that pauses is not taken for a silent server.
template <class Ready>
void HttpTransfer::wait_until(Ready ready, std::chrono::duration<double> timeout) {
  const auto start = std::chrono::steady_clock::now();
  throw_if_stopped(client_.stop());
  if (std::exchange(paused_, false)) {
    if (const CURLcode code = curl_easy_pause(easy_.get(), CURLPAUSE_CONT); code != CURLE_OK) finish(code);
  }
  if (!ready() && !result_) client_.advance({});
  while (!ready() && !result_) {
    const auto left = timeout - (std::chrono::steady_clock::now() - start);
    if (left.count() > 0) {
      client_.advance(left);
    } else {
      cat("the server was silent for ", timeout.count(), " s").copy(error_.data(), error_.size() - 1);
      finish(CURLE_OPERATION_TIMEDOUT);
    }
  }
}

bool HttpTransfer::await_answer(std::chrono::duration<double> timeout) {
  if (!body_started_) wait_until([&] { return body_started_; }, timeout);
  return body_started_ || result_ == CURLE_OK;
}

std::size_t HttpTransfer::read(std::span<std::byte> out, std::chrono::duration<double> timeout) {
  if (held_.empty()) {
    room_ = out;
    try {
      wait_until([&] { return room_.size() < out.size(); }, timeout);
    } catch (...) {
      room_ = {};
      throw;
    }
    return out.size() - std::exchange(room_, {}).size();
  }
  const std::size_t size = held_.copy(reinterpret_cast<char*>(out.data()), out.size(), held_start_);
  if ((held_start_ += size) == held_.size()) {
    held_.clear();
    held_start_ = 0;
  }
  return size;
}

long HttpTransfer::status() const {
  long status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::optional<std::string> HttpTransfer::header(const char* name) const {
  curl_header* found = nullptr;
  if (curl_easy_header(easy_.get(), name, 0, CURLH_HEADER, -1, &found) != CURLHE_OK) return std::nullopt;
  return found->value;
}

std::chrono::seconds HttpTransfer::retry_after() const {
  curl_off_t seconds = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RETRY_AFTER, &seconds);
  return std::chrono::seconds(seconds);
}

std::string HttpTransfer::failure() const {
  return printable(error_[0] != '\0' ? error_.data() : curl_easy_strerror(result()));
}

}  // namespace wds
