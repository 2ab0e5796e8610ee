#include "io/http/http_transfer.hpp"

#include <sys/eventfd.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "io/local/descriptor.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr long receive_size = 256L << 10U;
constexpr unsigned most_redirects = 10;

/// The system's bundle of authorities, if it is not where libcurl expects it. That happens when libcurl was
/// built on another distribution, as the one in a Python wheel is.
const char* system_certificates() {
  static const char* const bundle = []() -> const char* {
    const char* expected = curl_version_info(CURLVERSION_NOW)->cainfo;
    if (expected == nullptr || ::access(expected, R_OK) == 0) return nullptr;
    for (const char* path : {"/etc/ssl/certs/ca-certificates.crt", "/etc/pki/tls/certs/ca-bundle.crt",
                             "/etc/ssl/ca-bundle.pem", "/etc/ssl/cert.pem"}) {
      if (::access(path, R_OK) == 0) return path;
    }
    return nullptr;
  }();
  return bundle;
}

CURLM* new_multi() {
  static const CURLcode initialised = curl_global_init(CURL_GLOBAL_DEFAULT);
  CURLM* multi = initialised == CURLE_OK ? curl_multi_init() : nullptr;
  if (multi == nullptr)
    throw ResourceError("libcurl could not start; check the limits on memory and open files");
  // A paused HTTP/2 stream goes on buffering while another one on its connection is read.
  curl_multi_setopt(multi, CURLMOPT_PIPELINING, CURLPIPE_NOTHING);
  return multi;
}

// libcurl reports a lack of descriptors as a server that cannot be reached, so the cause is noted here.
curl_socket_t open_socket(void* error, curlsocktype /*purpose*/, curl_sockaddr* address) noexcept {
  const int socket = ::socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
  if (socket < 0) *static_cast<int*>(error) = errno;
  return socket;
}

}  // namespace

HttpClient::HttpClient(IoOptions options, std::stop_token stop)
    : multi_(new_multi(), curl_multi_cleanup), options_(std::move(options)), stop_(std::move(stop)) {}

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

HttpTransfer::HttpTransfer(HttpClient& client, const HttpTarget& target, HttpRequest request)
    : client_(client), target_(target), request_(std::move(request)) {
  start();
  attended_ = Clock::now();
}

HttpTransfer::~HttpTransfer() { curl_multi_remove_handle(client_.handle(), easy_.get()); }

void HttpTransfer::start() {
  // A server may have given this URL, and libcurl would also read a file or speak FTP.
  if (!is_web(request_.url)) return refuse_protocol();
  sent_ = authorized(request_, target_, client_.options(), client_.stop());
  const HttpRequest& request = sent_;
  easy_.reset(curl_easy_init());
  headers_.reset();
  answered_ = {};
  for (const auto& [name, value] : request.headers) {
    headers_.reset(curl_slist_append(headers_.release(), cat(name, ": ", value).c_str()));
  }

  const auto set = [&](CURLoption option, auto value) { curl_easy_setopt(easy_.get(), option, value); };
  set(CURLOPT_URL, request.url.c_str());
  set(CURLOPT_HTTPHEADER, headers_.get());
  set(CURLOPT_USERAGENT, "libwds");
  // This asks for no encoding, but undoes one that comes anyway.
  if (!request.keeps_encoding && request.method != "HEAD") set(CURLOPT_ACCEPT_ENCODING, "identity");
  if (request.avoids_proxy) set(CURLOPT_NOPROXY, "*");
  set(CURLOPT_NOSIGNAL, 1L);
  set(CURLOPT_TCP_KEEPALIVE, 1L);
  set(CURLOPT_BUFFERSIZE, receive_size);
  set(CURLOPT_ERRORBUFFER, error_.data());
  set(CURLOPT_SUPPRESS_CONNECT_HEADERS, 1L);
  set(CURLOPT_HEADERFUNCTION, &on_header);
  set(CURLOPT_HEADERDATA, this);
  set(CURLOPT_WRITEFUNCTION, &on_body);
  set(CURLOPT_WRITEDATA, this);
  set(CURLOPT_PRIVATE, this);
  set(CURLOPT_OPENSOCKETFUNCTION, &open_socket);
  set(CURLOPT_OPENSOCKETDATA, &socket_error_);
  if (request.method == "HEAD") set(CURLOPT_NOBODY, 1L);
  if (request.method != "GET" && request.method != "HEAD") set(CURLOPT_CUSTOMREQUEST, request.method.c_str());
  if (request.body) {
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request.body->size()));
    set(CURLOPT_POSTFIELDS, request.body->empty() ? "" : request.body->data());
  }
  if (!request.user.empty() || !request.password.empty()) {
    set(CURLOPT_USERNAME, request.user.c_str());
    set(CURLOPT_PASSWORD, request.password.c_str());
  }
  if (const char* bundle = system_certificates()) set(CURLOPT_CAINFO, bundle);
  // The curl program reads these variables; the library does not.
  for (const char* name : {"SSL_CERT_FILE", "CURL_CA_BUNDLE"}) {
    if (const auto file = environment(name)) set(CURLOPT_CAINFO, file->c_str());
  }
  if (!request.ca_bundle.empty()) set(CURLOPT_CAINFO, request.ca_bundle.c_str());
  if (const auto folder = environment("SSL_CERT_DIR")) set(CURLOPT_CAPATH, folder->c_str());
  if (curl_multi_add_handle(client_.handle(), easy_.get()) != CURLM_OK) result_ = CURLE_FAILED_INIT;
}

void HttpTransfer::refuse_protocol() {
  result_ = CURLE_UNSUPPORTED_PROTOCOL;
  std::string_view("a redirect to anything but HTTP or HTTPS is not supported")
      .copy(error_.data(), error_.size() - 1);
}

bool HttpTransfer::is_redirect() const {
  // A request to another region must be signed anew, which whoever gets this answer sees to.
  if (const auto region = header("x-amz-bucket-region");
      region && !sent_.region.empty() && region != sent_.region)
    return false;
  const long code = status();
  const bool keeps_method = code == 307 || code == 308;
  const bool only_reads = request_.method == "GET" || request_.method == "HEAD";
  return (keeps_method || (only_reads && code >= 301 && code <= 303)) && header("Location");
}

void HttpTransfer::finish(CURLcode result) {
  curl_multi_remove_handle(client_.handle(), easy_.get());
  result_ = result;
  if (result != CURLE_OK || !is_redirect()) return;

  char* next = nullptr;
  curl_easy_getinfo(easy_.get(), CURLINFO_REDIRECT_URL, &next);
  if (next == nullptr) {
    refuse_protocol();
  } else if (++redirects_ > most_redirects) {
    result_ = CURLE_TOO_MANY_REDIRECTS;
  } else {
    request_.url = next;
    result_.reset();
    try {
      start();
    } catch (...) {  // it may be another transfer's reader who is waiting now
      credentials_failure_ = std::current_exception();
      result_ = CURLE_FAILED_INIT;
    }
  }
}

std::size_t HttpTransfer::on_header(char* data, std::size_t /*unit*/, std::size_t size, void* self) noexcept {
  return static_cast<HttpTransfer*>(self)->answered_.add_line({data, size}) ? size : 0;
}

std::size_t HttpTransfer::on_body(char* data, std::size_t /*unit*/, std::size_t size, void* self) noexcept {
  auto& transfer = *static_cast<HttpTransfer*>(self);
  if (!transfer.body_started_ && transfer.is_redirect()) return size;
  transfer.body_started_ = true;
  if (transfer.held_.size() >= RequestWindow::most_held) {
    transfer.paused_ = true;
    return CURL_WRITEFUNC_PAUSE;
  }
  const std::size_t direct = std::min(size, transfer.room_.size());
  std::copy_n(reinterpret_cast<const std::byte*>(data), direct, transfer.room_.begin());
  transfer.room_ = transfer.room_.subspan(direct);
  transfer.held_.append(data + direct, size - direct);
  return size;
}

curl_off_t HttpTransfer::bytes_moved() const {
  curl_off_t sent = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_SIZE_UPLOAD_T, &sent);
  return sent + redirects_;
}

// The clock runs only in here, so a consumer that pauses is not taken for a silent server.
template <class Ready>
void HttpTransfer::wait_until(Ready ready) {
  throw_if_stopped(client_.stop());
  Clock::time_point last_progress = Clock::now();
  neglected_ = neglected_ || last_progress - attended_ > std::chrono::milliseconds(500);
  if (std::exchange(paused_, false)) {
    if (const CURLcode code = curl_easy_pause(easy_.get(), CURLPAUSE_CONT); code != CURLE_OK) finish(code);
  }
  if (!ready() && !result_) client_.advance({});
  for (curl_off_t moved = 0; !ready() && !result_;) {
    if (std::exchange(moved, bytes_moved()) != bytes_moved()) last_progress = Clock::now();
    const auto left = client_.options().timeout - (Clock::now() - last_progress);
    if (left.count() > 0) {
      client_.advance(left);
    } else {
      cat("the server was silent for ", client_.options().timeout.count(), " s", '\0')
          .copy(error_.data(), error_.size() - 1);
      finish(CURLE_OPERATION_TIMEDOUT);
    }
  }
  attended_ = Clock::now();
}

bool HttpTransfer::await_answer() {
  if (!body_started_) wait_until([&] { return body_started_; });
  if (credentials_failure_) std::rethrow_exception(credentials_failure_);
  return body_started_ || result_ == CURLE_OK;
}

std::size_t HttpTransfer::read(std::span<std::byte> out) {
  if (held_.empty()) {
    room_ = out;
    try {
      wait_until([&] { return room_.size() < out.size(); });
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

std::string HttpTransfer::read_rest(std::uint64_t most) {
  std::string body;
  std::array<char, 16384> block{};
  for (std::size_t got = 1; got > 0 && body.size() <= most; body.append(block.data(), got)) {
    got = read(std::as_writable_bytes(std::span(block)));
  }
  return body;
}

long HttpTransfer::status() const {
  long status = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
  return status;
}

std::chrono::seconds HttpTransfer::retry_after() const {
  return std::max(answered_.retry_after(),
                  status() == 429 ? answered_.time_to_reset() : std::chrono::seconds());
}

std::chrono::duration<double> HttpTransfer::latency() const {
  curl_off_t asked = 0;
  curl_off_t answered = 0;
  curl_easy_getinfo(easy_.get(), CURLINFO_PRETRANSFER_TIME_T, &asked);
  curl_easy_getinfo(easy_.get(), CURLINFO_STARTTRANSFER_TIME_T, &answered);
  return std::chrono::microseconds(answered - asked);
}

int HttpTransfer::system_error() const {
  if (result() == CURLE_OUT_OF_MEMORY) return ENOMEM;
  // The resolver and the certificate store open files too, and do not say why that failed.
  const Descriptor spare(::eventfd(0, EFD_CLOEXEC));
  return spare ? socket_error_ : errno;
}

std::string HttpTransfer::failure() const {
  if (target_.hides_host) return curl_easy_strerror(result());
  return cat(result() == CURLE_PARTIAL_FILE ? "the body ended early: " : "",
             printable(error_[0] != '\0' ? error_.data() : curl_easy_strerror(result())));
}

}  // namespace wds
