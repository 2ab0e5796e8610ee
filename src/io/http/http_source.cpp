#include "io/http/http_source.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include "core/text.hpp"
#include "io/http/http_retry.hpp"
#include "io/http/range_queue.hpp"

namespace wds {
namespace {

class HttpSource final : public ByteSource {
 public:
  HttpSource(std::shared_ptr<HttpClient> client, HttpTarget target, ObjectVersion expected,
             bool leaves_gaps = false)
      : client_(std::move(client)),
        target_(std::move(target)),
        location_(target_.url),
        attempts_(*client_),
        version_(std::move(expected)),
        leaves_gaps_(leaves_gaps) {}

  void prepare() override {
    if (ahead_) {
      ahead_->ask_ahead();
    } else if (!transfer_ && offset_ < until_.value_or(UINT64_MAX)) {
      request(4096);
    }
    client_->advance({});
  }

  // Only an earlier answer shows whether the server has ranges, and which version they must be of.
  void expect(const std::vector<ByteRange>& ranges) override {
    if (!ranges_work_ || !version_.size) return;
    let_transfer_end();
    transfer_.reset();
    last_bytes_.clear();
    ahead_ = std::make_unique<RangeQueue>(*client_, ranges, [this](ByteRange range) {
      auto source = std::make_unique<HttpSource>(client_, target_, version_);
      source->location_ = location_;
      source->seek(range.begin, range.end);
      source->request(range.end - range.begin);
      return source;
    });
    ahead_->ask_ahead();
  }

  std::size_t read(std::span<std::byte> out) override {
    if (const std::size_t got = ahead_ ? ahead_->read(offset_, out) : 0) {
      offset_ += got;
      return got;
    }
    ahead_.reset();
    while (!version_.size || offset_ < *version_.size) {
      if (!transfer_) request(out.size());
      if (!accepted_ && !accept_answer()) continue;
      const bool behind = arrived_ < offset_;
      const std::span<std::byte> room = behind ? scratch(offset_ - arrived_) : out;
      const std::size_t got = transfer_->read(room);
      if (!has_validator() || !last_bytes_.empty())
        compare_and_keep({reinterpret_cast<const char*>(room.data()), got});
      arrived_ += got;
      if (got > 0 && !behind) {
        offset_ += got;
        run_ += got;
        if (leaves_gaps_) client_->planner().note_read(got);
        attempts_.renew();
        delivered_ = true;
        return got;
      }
      if (got == 0 && body_is_over()) break;
    }
    let_transfer_end();
    return 0;
  }

  void seek(std::uint64_t offset, std::optional<std::uint64_t> until) override {
    const std::uint64_t gap = offset > offset_ && until == until_ ? offset - offset_ : 0;
    // The first gap may be the jump to where a run resumes.
    const bool is_large = leaves_gaps_ && client_->planner().is_worth_a_request(gap);
    if (is_large && std::exchange(has_jumped_, true)) client_->planner().note_gap(gap);
    if (is_large || until != until_) run_ = 0;
    if (ranges_work_ && (is_large || until != until_)) last_bytes_.clear();  // They would fill the gap.

    const bool in_reach =
        offset >= arrived_ && (offset - arrived_ <= RangePlanner::largest_read_gap || !ranges_work_);
    const bool ends_stream = is_large && uses_ranges() && !asked_until_;
    if (transfer_ && (!in_reach || ends_stream || (asked_until_ && offset >= *asked_until_))) {
      if (uses_ranges()) read_short_rest();
      let_transfer_end();
      transfer_.reset();
    }
    offset_ = offset;
    until_ = until;
  }

  std::optional<std::uint64_t> size() const override { return version_.size; }

  const ObjectVersion& version() const { return version_; }

 private:
  bool uses_ranges() const { return leaves_gaps_ && ranges_work_ && client_->planner().uses_ranges(); }

  /// Dropping a transfer costs its connection, which is worth more than a few bytes.
  void read_short_rest() {
    constexpr std::uint64_t little = std::uint64_t{128} << 10U;
    if (!accepted_ || !asked_until_ || *asked_until_ - arrived_ > little) return;
    while (const std::size_t got = transfer_->read(scratch(little))) arrived_ += got;
  }

  /// `wanted` is how many bytes the reader is waiting for.
  void request(std::uint64_t wanted) {
    HttpRequest request{.url = location_, .keeps_encoding = keeps_encoding_};
    asked_until_ = ranges_work_ && until_ > offset_ ? until_ : std::nullopt;
    if (uses_ranges())
      asked_until_ =
          std::min(asked_until_.value_or(UINT64_MAX), offset_ + RangePlanner::range_size(wanted, run_));
    if (offset_ < last_bytes_end_ ||
        (ranges_work_ && offset_ - last_bytes_end_ > RangePlanner::largest_read_gap))
      last_bytes_.clear();
    arrived_ = !ranges_work_ ? 0 : last_bytes_.empty() ? offset_ : last_bytes_end_ - last_bytes_.size();
    if (arrived_ > 0 || asked_until_) {
      request.headers["range"] = cat("bytes=", arrived_, "-", asked_until_ ? cat(*asked_until_ - 1) : "");
      if (version_.etag && version_.etag->starts_with('"')) request.headers["if-range"] = *version_.etag;
    }
    transfer_ = std::make_unique<HttpTransfer>(*client_, target_, std::move(request));
    accepted_ = delivered_ = false;
  }

  /// Waits for the answer and checks it. False means that there is no body to read from this transfer.
  bool accept_answer() {
    // Where a redirect led is remembered only while it works, since a signed URL expires.
    const bool took_shortcut = std::exchange(location_, target_.url) != target_.url;
    if (!transfer_->await_answer()) {
      const bool tries_undecoded =
          transfer_->result() == CURLE_BAD_CONTENT_ENCODING && !std::exchange(keeps_encoding_, true);
      return took_shortcut || tries_undecoded ? drop_transfer() : recover_from_break();
    }
    const long status = transfer_->status();
    if (status == 416 && arrived_ + asked_until_.value_or(0) > 0) {  // asked past the end
      require_same(version_.size,
                   std::optional(total_in_content_range().value_or(version_.size.value_or(arrived_))));
      if (version_.size > arrived_) fail("the server refuses a range inside the object; check the server");
      return drop_transfer();
    }
    if (may_pass(status)) {
      const std::chrono::seconds asked_pause = transfer_->retry_after();
      drop_transfer();
      attempts_.count_status(place(), status, asked_pause);
      return false;
    }
    if (status != 200 && status != 206) {
      if (took_shortcut) return drop_transfer();
      const HttpAnswer answer = take_answer(*transfer_, 16384);
      if (attempts_.adapt(target_, transfer_->sent(), answer)) return drop_transfer();
      refuse(target_, answer);
    }
    client_->planner().note_latency(transfer_->latency());
    location_ = transfer_->location();
    return accepted_ = accept_body(status == 206);
  }

  bool accept_body(bool partial) {
    const std::string encoding = transfer_->header("Content-Encoding").value_or("identity");
    const bool encoded =
        lower_case(encoding) != "identity" && !(keeps_encoding_ && is_upload_encoding(encoding));
    if (encoded && keeps_encoding_)
      fail(cat("its Content-Encoding ", quote(encoding), " cannot be undone; check the server"));
    if (partial && encoded) {  // the range counts encoded bytes, and we count decoded ones
      if (!std::exchange(ranges_work_, false))
        fail("the server sends a part of the object unasked; check the server");
      return drop_transfer();
    }
    if (partial) {
      if (!transfer_->header("Content-Range").value_or("").starts_with(cat("bytes ", arrived_, "-"))) {
        fail("the server answers with another range than was asked for; check the server or proxy");
      }
      require_same(version_.size, total_in_content_range());
    } else {
      if (encoded || arrived_ > 0 || asked_until_) ranges_work_ = false;
      arrived_ = 0;
      asked_until_.reset();
      if (!encoded)
        require_same(version_.size,
                     parse_number<std::uint64_t>(transfer_->header("Content-Length").value_or("")));
    }
    require_same_validator();
    return true;
  }

  bool has_validator() const { return version_.etag || version_.modified; }

  void require_same_validator() {
    const auto etag = transfer_->header("ETag");
    const auto modified = transfer_->header("Last-Modified");
    // Mirrors of one object may differ in their dates, so those decide only where the tags cannot.
    if (!etag || !version_.etag) {
      if (has_validator() && !(modified && version_.modified)) {
        fail(
            "the server no longer gives the object's ETag or date, so it may have changed while it was being "
            "read; restart, and check the server or proxy");
      }
      require_same(version_.modified, modified);
    }
    require_same(version_.etag, etag);
  }

  /// Where a server gives no validator, the last bytes before a break are fetched again and stand in for one.
  /// `bytes` are those from `arrived_` on.
  void compare_and_keep(std::string_view bytes) {
    constexpr std::size_t most = 4096;
    const std::uint64_t end = arrived_ + bytes.size();
    const std::uint64_t kept_start = last_bytes_end_ - last_bytes_.size();
    const std::uint64_t from = std::max(arrived_, kept_start);
    const std::uint64_t to = std::min(end, last_bytes_end_);
    if (from < to &&
        last_bytes_.compare(from - kept_start, to - from, bytes.substr(from - arrived_, to - from)) != 0)
      fail_changed();
    if (!last_bytes_.empty() && end <= last_bytes_end_) return;
    if (last_bytes_.empty() || arrived_ > last_bytes_end_) {
      last_bytes_.clear();
    } else {
      bytes.remove_prefix(last_bytes_end_ - arrived_);
    }
    last_bytes_ += bytes.substr(bytes.size() - std::min(bytes.size(), most));
    last_bytes_.erase(0, last_bytes_.size() - std::min(last_bytes_.size(), most));
    last_bytes_end_ = end;
  }

  std::optional<std::uint64_t> total_in_content_range() const {
    const std::string range = transfer_->header("Content-Range").value_or("");
    return parse_number<std::uint64_t>(range.substr(range.find('/') + 1));
  }

  template <class T>
  void require_same(std::optional<T>& known, const std::optional<T>& answered) const {
    if (known && answered && known != answered) fail_changed();
    if (answered) known = answered;
  }

  /// After a transfer's last byte: whether that was the object's last byte too.
  bool body_is_over() {
    if (transfer_->result() != CURLE_OK) return recover_from_break();
    const bool partial = transfer_->status() == 206;
    if (version_.size ? arrived_ >= *version_.size : !partial) {
      version_.size = arrived_;
      return true;
    }
    return partial && delivered_ ? drop_transfer() : retry("the body ended early");
  }

  /// libcurl keeps a connection only if it has seen the transfer end.
  void let_transfer_end() {
    if (transfer_ && accepted_ && !transfer_->has_ended() &&
        (arrived_ == version_.size || arrived_ == asked_until_))
      client_->advance({});
  }

  bool recover_from_break() {
    attempts_.count_break(place(), *transfer_);
    return drop_transfer();
  }

  bool retry(const std::string& cause) {
    drop_transfer();
    attempts_.count(place(), cause);
    return false;
  }

  bool drop_transfer() {
    transfer_.reset();
    return false;
  }

  std::string place() const { return cat(target_.name, ", byte ", offset_); }

  [[noreturn]] void fail(const std::string& cause) const { throw IoError(cat(place(), ": ", cause)); }

  [[noreturn]] void fail_changed() const {
    fail("the object changed on the server while it was being read; restart once it is stable");
  }

  std::span<std::byte> scratch(std::uint64_t most) {
    scratch_.resize(std::size_t{64} << 10U);
    return std::span(scratch_).first(std::min<std::uint64_t>(most, scratch_.size()));
  }

  std::shared_ptr<HttpClient> client_;
  HttpTarget target_;
  std::string location_;
  std::uint64_t offset_ = 0;  // of the next byte that the reader gets
  std::optional<std::uint64_t> until_;
  Attempts attempts_;

  std::unique_ptr<HttpTransfer> transfer_;
  std::uint64_t arrived_ = 0;  // offset of the transfer's next byte
  std::optional<std::uint64_t> asked_until_;
  bool accepted_ = false;
  bool delivered_ = false;

  ObjectVersion version_;
  std::string last_bytes_;
  std::uint64_t last_bytes_end_ = 0;
  bool leaves_gaps_;
  bool has_jumped_ = false;
  std::uint64_t run_ = 0;  // bytes read since the last large gap
  bool ranges_work_ = true;
  bool keeps_encoding_ = false;
  std::vector<std::byte> scratch_;
  std::unique_ptr<RangeQueue> ahead_;  // While the reader keeps to the expected ranges, it does all reading.
};

}  // namespace

std::unique_ptr<ByteSource> open_http(std::shared_ptr<HttpClient> client, HttpTarget target,
                                      ObjectVersion expected, bool leaves_gaps) {
  return std::make_unique<HttpSource>(std::move(client), std::move(target), std::move(expected), leaves_gaps);
}

ObjectVersion current_version(const std::shared_ptr<HttpClient>& client, const HttpTarget& target) {
  const HttpAnswer head = fetch(*client, target, {.url = target.url, .method = "HEAD"});
  const auto size = parse_number<std::uint64_t>(head.header("content-length"));
  if (head.status == 200 && size > 0U && !head.headers.contains("content-encoding")) {
    ObjectVersion version{.size = size};
    if (head.headers.contains("etag")) version.etag = head.header("etag");
    if (head.headers.contains("last-modified")) version.modified = head.header("last-modified");
    if (version.etag || version.modified) return version;
  }
  // A signed URL allows only GET.
  HttpSource source(client, target, {});
  std::byte first{};
  source.seek(0, 1);
  source.read({&first, 1});
  return source.version();
}

}  // namespace wds
