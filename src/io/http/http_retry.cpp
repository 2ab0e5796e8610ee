#include "io/http/http_retry.hpp"

#include <algorithm>
#include <cmath>
#include <pugixml.hpp>
#include <random>

#include "core/cancel.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "wds/core/random.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

std::string part_of_error(const std::string& body, const char* name) {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  return printable(std::string_view(document.child("Error").child_value(name)).substr(0, 100));
}

/// Ranks must not return in step, so this is the one draw that no seed decides. It shapes no order.
double jitter() { return Random(std::random_device()()).uniform(0.5, 1); }

/// S3 gives 400 or 403 for keys that have expired, and its answer to a HEAD has no code.
bool says_expired(const HttpRequest& sent, const HttpAnswer& answer) {
  if (answer.status == 401) return true;
  if (answer.status != 400 && answer.status != 403) return false;
  const std::string code = answer.error_code();
  return code == "ExpiredToken" || code == "TokenRefreshRequired" || code == "InvalidToken" ||
         code == "InvalidAccessKeyId" || (answer.status == 400 && sent.method == "HEAD");
}

/// Each store that takes only virtual-hosted addresses has a code of its own for that.
bool refuses_path_style(const std::string& code) {
  return code.starts_with("PathStyle") || code == "SecondLevelDomainForbidden" ||
         code == "InvalidPathAccess" || code == "VirtualHostDomainRequired";
}

}  // namespace

std::string HttpAnswer::error_code() const { return part_of_error(body, "Code"); }

bool is_upload_encoding(std::string_view encoding) {
  return lower_case(encoding).find("aws-chunked") != std::string::npos;
}

void Attempts::count(const std::string& place, const std::string& cause,
                     std::chrono::duration<double> asked_pause) {
  using Seconds = std::chrono::duration<double>;
  const IoOptions& options = client_.options();
  if (failed_ >= options.retries) {
    throw Unreachable(cat(place, ": ", cause, " (attempts: ", failed_ + 1,
                          "); check the server, or allow more retries or a longer timeout"));
  }
  const Seconds backoff = failed_ == 0 ? Seconds() : options.backoff * std::exp2(std::min(failed_ - 1, 60U));
  const Seconds pause = std::max(std::min(backoff, Seconds(30)) * jitter(), asked_pause);
  const bool is_long = asked_pause > Seconds(10);
  if (++failed_ == 4 || is_long)
    warn(
        cat(place, ": ", cause, "; trying again", is_long ? cat(" in ", fixed(pause.count(), 0), " s") : ""));
  sleep_for(pause, client_.stop());
}

void Attempts::count_status(const std::string& place, long status, std::chrono::seconds asked_pause,
                            const std::string& code) {
  using Seconds = std::chrono::duration<double>;
  const std::string cause = cat("HTTP status ", status, code.empty() ? "" : ", ", code);
  const bool is_rate_limit = status == 429 && asked_pause.count() > 0;
  time_asked_ += asked_pause;
  if (time_asked_ > std::chrono::hours(1)) {
    throw Unreachable(cat(place, ": ", cause, ", and the server asks for more than an hour of waiting (",
                          asked_pause.count(), " s from now); come back then, or use a cache",
                          is_rate_limit ? ", or ask for a higher rate limit" : ""));
  }
  if (!is_rate_limit || client_.options().retries == 0) return count(place, cause, asked_pause);
  const Seconds pause = asked_pause + std::min<Seconds>(asked_pause, Seconds(20)) * (jitter() - 0.5);
  if (asked_pause > Seconds(10))
    warn(cat(place, ": ", cause, "; waiting ", asked_pause.count(), " s for the server's rate limit"));
  sleep_for(pause, client_.stop());
}

bool Attempts::adapt(const HttpTarget& target, const HttpRequest& sent, const HttpAnswer& answer) {
  if (answer.ok()) return false;
  std::string region = answer.header("x-amz-bucket-region");
  if (region.empty() && answer.status == 400 && answer.error_code() == "AuthorizationHeaderMalformed")
    region = part_of_error(answer.body, "Region");
  // The region becomes part of a host's name.
  const bool is_region = !region.empty() && region.find_first_not_of(
                                                "abcdefghijklmnopqrstuvwxyz0123456789-") == std::string::npos;
  if (is_region && !sent.region.empty() && region != sent.region && !std::exchange(has_moved_, true)) {
    target.move_to_region(region);
    return true;
  }
  if (!sent.on_refusal || !says_expired(sent, answer) || std::exchange(has_renewed_credentials_, true))
    return false;
  sent.on_refusal();
  return true;
}

void Attempts::count_break(const std::string& place, const HttpTransfer& transfer) {
  constexpr std::array lasting{CURLE_UNSUPPORTED_PROTOCOL, CURLE_URL_MALFORMAT, CURLE_TOO_MANY_REDIRECTS,
                               CURLE_BAD_CONTENT_ENCODING, CURLE_BAD_FUNCTION_ARGUMENT};
  const CURLcode code = transfer.result();
  if (const int cause = transfer.system_error(); is_shortage(cause))
    throw_system_error(place + ": cannot connect", cause, "check the limits of this process");
  if (code == CURLE_PEER_FAILED_VERIFICATION || code == CURLE_SSL_CACERT_BADFILE) {
    throw IoError(cat(place, ": ", transfer.failure(),
                      "; check the URL, and for a private authority set SSL_CERT_FILE"));
  }
  if (std::find(lasting.begin(), lasting.end(), code) != lasting.end()) {
    throw IoError(cat(place, ": ", transfer.failure(), "; check the URL and the server"));
  }
  if (!transfer.was_neglected()) count(place, transfer.failure());
}

HttpAnswer take_answer(HttpTransfer& transfer, std::uint64_t most) {
  HttpAnswer answer{transfer.status()};
  for (const char* name : {"content-encoding", "content-length", "etag", "last-modified", "link",
                           "x-amz-bucket-region", "x-amz-meta-wds-upload"}) {
    if (const auto value = transfer.header(name)) answer.headers[name] = *value;
  }
  answer.body = transfer.read_rest(most);
  return answer;
}

HttpAnswer fetch(HttpClient& client, const HttpTarget& target, HttpRequest request) {
  constexpr std::uint64_t largest = std::uint64_t{256} << 20U;
  for (Attempts attempts(client);;) {
    HttpTransfer transfer(client, target, request);
    HttpAnswer answer = transfer.await_answer() ? take_answer(transfer, largest) : HttpAnswer();
    if (answer.body.size() > largest)
      throw IoError(
          cat(target.name, ": the answer is past the limit of ", largest, " bytes; check the server"));
    // S3 can fail after it has sent a status of 200, and calls a slow upload a bad request.
    const std::string code = request.body || !answer.ok() ? answer.error_code() : "";
    if (transfer.result() == CURLE_BAD_CONTENT_ENCODING && !std::exchange(request.keeps_encoding, true))
      continue;
    if (const std::string encoding = answer.header("content-encoding");
        request.keeps_encoding && !encoding.empty() && !is_upload_encoding(encoding)) {
      throw IoError(cat(target.name, ": its Content-Encoding ", quote(encoding),
                        " cannot be undone; check the server"));
    }
    if (transfer.result() != CURLE_OK) {
      attempts.count_break(target.name, transfer);
    } else if (may_pass(answer.status) || (answer.ok() && !code.empty()) || code == "RequestTimeout") {
      attempts.count_status(target.name, answer.status, transfer.retry_after(), code);
    } else if (!attempts.adapt(target, transfer.sent(), answer)) {
      return answer;
    }
  }
}

void refuse(const HttpTarget& target, const HttpAnswer& answer) {
  const long status = answer.status;
  const std::string code = answer.error_code();
  const std::string start = cat(target.name, ": HTTP status ", status, code.empty() ? "" : ", ", code);
  const bool is_path_style = !target.addressing_hint.empty();
  if (is_path_style && refuses_path_style(code))
    throw IoError(cat(start, "; the store takes only virtual-hosted addresses, so ", target.addressing_hint));
  // The answer to a HEAD has no code, and other stores may give a general one.
  const bool may_be_style = is_path_style && (code.empty() || code == "InvalidRequest");
  const std::string hint = cat(
      target.credentials_hint,
      may_be_style ? "; if the store takes only virtual-hosted addresses, " + target.addressing_hint : "");
  if (status == 404 || status == 410)
    throw NotFoundError(start + " (not found); check the URL or the pattern");
  if (status == 401) throw IoError(cat(start, " (unauthorised); ", target.credentials_hint));
  if (status == 403 && (code.empty() || code == "AccessDenied"))
    throw Forbidden(cat(start, " (forbidden); ", hint));
  if (const std::string region = answer.header("x-amz-bucket-region");
      !region.empty() && (status == 301 || code == "AuthorizationHeaderMalformed")) {
    throw IoError(cat(start, "; the bucket is in the region ", quote(region), ", so set AWS_REGION to that"));
  }
  throw IoError(cat(start, "; ", hint));
}

}  // namespace wds
