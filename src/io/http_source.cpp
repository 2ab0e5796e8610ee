#include "io/http_source.hpp"

#include <algorithm>
#include <cmath>
#include <random>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "io/http_transfer.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/random.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

using Seconds = std::chrono::duration<double>;

/// Reading through a gap of this size takes about as long as a new request.
constexpr std::uint64_t nearby = 1U << 20U;

bool may_pass(long status) { return status == 408 || status == 429 || status >= 500; }

bool may_pass(CURLcode code) {
  constexpr std::array lasting{CURLE_UNSUPPORTED_PROTOCOL,     CURLE_URL_MALFORMAT,
                               CURLE_PEER_FAILED_VERIFICATION, CURLE_TOO_MANY_REDIRECTS,
                               CURLE_SSL_CACERT_BADFILE,       CURLE_BAD_CONTENT_ENCODING};
  return std::find(lasting.begin(), lasting.end(), code) == lasting.end();
}

class HttpSource final : public ByteSource {
 public:
  HttpSource(std::shared_ptr<HttpClient> client, std::string url, IoOptions options)
      : client_(std::move(client)), url_(std::move(url)), options_(options) {}

  void prepare() override {
    request();
    client_->advance({});
  }

  std::size_t read(std::span<std::byte> out) override {
    while (!size_ || offset_ < *size_) {
      if (!transfer_) request();
      if (!accepted_ && !accept_answer()) continue;
      const bool behind = arrived_ < offset_;
      const auto room = behind ? scratch(offset_ - arrived_) : out;
      const std::size_t got = transfer_->read(room, options_.timeout);
      arrived_ += got;
      if (got > 0 && !behind) {
        offset_ += got;
        attempts_ = 0;
        return got;
      }
      if (got == 0 && body_is_over()) break;
    }
    let_transfer_end();
    return 0;
  }

  void seek(std::uint64_t offset, std::optional<std::uint64_t> until) override {
    const bool in_reach = offset >= arrived_ && (offset - arrived_ <= nearby || !ranges_work_);
    if (transfer_ && (!in_reach || (asked_until_ && offset >= *asked_until_))) {
      let_transfer_end();
      transfer_.reset();
    }
    offset_ = offset;
    until_ = until;
  }

  std::optional<std::uint64_t> size() const override { return size_; }

 private:
  void request() {
    std::vector<std::string> headers;
    asked_until_ = ranges_work_ && until_ > offset_ ? until_ : std::nullopt;
    arrived_ = ranges_work_ ? offset_ : 0;
    if (arrived_ > 0 || asked_until_) {
      headers.push_back(cat("Range: bytes=", arrived_, "-", asked_until_ ? cat(*asked_until_ - 1) : ""));
      if (etag_ && etag_->starts_with('"')) headers.push_back("If-Range: " + *etag_);
    }
    transfer_ = std::make_unique<HttpTransfer>(*client_, url_, headers);
    accepted_ = false;
  }

  /// Waits for the answer and checks it. False means that there is no body to read from this transfer.
  bool accept_answer() {
    if (!transfer_->await_answer(options_.timeout)) return recover_from_break();
    const long status = transfer_->status();
    if (status == 416 && arrived_ + asked_until_.value_or(0) > 0) {  // asked past the end
      pin(total_in_content_range().value_or(size_.value_or(arrived_)));
      if (*size_ > arrived_) fail("the server refuses a range inside the object; check the server");
      transfer_.reset();
      return false;
    }
    if (may_pass(status)) return retry(cat("HTTP status ", status), transfer_->retry_after());
    if (status != 200 && status != 206) refuse(status);

    const bool encoded = lower_case(transfer_->header("Content-Encoding").value_or("identity")) != "identity";
    if (status == 206 && encoded) {  // the range counts encoded bytes, and we count decoded ones
      if (!std::exchange(ranges_work_, false))
        fail("the server sends a part of the object unasked; check the server");
      transfer_.reset();
      return false;
    }
    if (status == 206) {
      if (!transfer_->header("Content-Range").value_or("").starts_with(cat("bytes ", arrived_, "-"))) {
        fail("the server answers with another range than was asked for; check the server or proxy");
      }
      pin(total_in_content_range());
    } else {
      if (encoded || arrived_ > 0 || asked_until_) ranges_work_ = false;
      arrived_ = 0;
      asked_until_.reset();
      pin(encoded ? std::nullopt
                  : parse_number<std::uint64_t>(transfer_->header("Content-Length").value_or("")));
    }
    pin_validators();
    return accepted_ = true;
  }

  std::optional<std::uint64_t> total_in_content_range() const {
    const std::string range = transfer_->header("Content-Range").value_or("");
    return parse_number<std::uint64_t>(range.substr(range.find('/') + 1));
  }

  void pin(std::optional<std::uint64_t> size) { require_same(size_, size); }

  void pin_validators() {
    const auto etag = transfer_->header("ETag");
    require_same(etag_, etag);
    if (!etag) require_same(modified_, transfer_->header("Last-Modified"));
  }

  template <class T>
  void require_same(std::optional<T>& known, const std::optional<T>& answered) const {
    if (known && answered && known != answered) {
      fail("the object changed on the server while it was being read; restart once it is stable");
    }
    if (answered) known = answered;
  }

  /// After a transfer's last byte: whether that was the object's last byte too.
  bool body_is_over() {
    if (transfer_->result() != CURLE_OK) return recover_from_break();
    const bool partial = transfer_->status() == 206;
    if (size_ ? arrived_ >= *size_ : !partial) {
      size_ = arrived_;
      return true;
    }
    if (partial && attempts_++ == 0) {
      transfer_.reset();
      return false;
    }
    return retry("the body ended early", {});
  }

  /// libcurl keeps a connection only if it has seen the transfer end.
  void let_transfer_end() {
    if (transfer_ && accepted_ && (arrived_ == size_ || arrived_ == asked_until_)) client_->advance({});
  }

  bool recover_from_break() {
    const CURLcode code = transfer_->result();
    const std::string cause =
        (code == CURLE_PARTIAL_FILE ? "the body ended early: " : "") + transfer_->failure();
    if (!may_pass(code)) fail(cause + "; check the URL, and for a private authority set SSL_CERT_FILE");
    return retry(cause, {});
  }

  bool retry(const std::string& cause, Seconds asked_pause) {
    transfer_.reset();
    if (attempts_ >= options_.retries) {
      fail(cat(cause, " (attempts: ", attempts_ + 1,
               "); check the server, or allow more retries or a longer timeout"));
    }
    // Ranks must not return in step, so this is the one draw that no seed decides. It shapes no order.
    const double jitter = Random(std::random_device()()).uniform(0.5, 1);
    const Seconds backoff = attempts_ == 0 ? Seconds() : options_.backoff * std::exp2(attempts_ - 1);
    const Seconds pause =
        std::max(std::min(backoff, Seconds(30)) * jitter, std::min(asked_pause, Seconds(600)));
    if (++attempts_ == 4 || asked_pause > Seconds(10)) warn(cat(shown(url_), ": ", cause, "; trying again"));
    sleep_for(pause, client_->stop());
    return false;
  }

  [[noreturn]] void refuse(long status) const {
    const std::string message = cat(shown(url_), ": HTTP status ", status);
    if (status == 404 || status == 410)
      throw NotFoundError(message + " (not found); check the URL or the pattern");
    // Object stores answer 403 for a missing object to those who may not list.
    if (status == 403) throw NotFoundError(message + " (forbidden); check the URL and the credentials");
    throw IoError(message + (status == 401 ? " (unauthorised); check the credentials" : "; check the URL"));
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw IoError(cat(shown(url_), ", byte ", offset_, ": ", cause));
  }

  std::span<std::byte> scratch(std::uint64_t most) {
    scratch_.resize(std::size_t{64} << 10U);
    return std::span(scratch_).first(std::min<std::uint64_t>(most, scratch_.size()));
  }

  std::shared_ptr<HttpClient> client_;
  std::string url_;
  IoOptions options_;

  std::uint64_t offset_ = 0;  // of the next byte that the reader gets
  std::optional<std::uint64_t> until_;
  unsigned attempts_ = 0;  // since the last new byte

  std::unique_ptr<HttpTransfer> transfer_;
  std::uint64_t arrived_ = 0;  // offset of the transfer's next byte
  std::optional<std::uint64_t> asked_until_;
  bool accepted_ = false;

  std::optional<std::uint64_t> size_;
  std::optional<std::string> etag_;
  std::optional<std::string> modified_;
  bool ranges_work_ = true;
  std::vector<std::byte> scratch_;
};

}  // namespace

std::unique_ptr<ByteSource> open_http(std::shared_ptr<HttpClient> client, std::string url,
                                      const IoOptions& options) {
  return std::make_unique<HttpSource>(std::move(client), std::move(url), options);
}

}  // namespace wds
