#include "io/http_retry.hpp"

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

/// The code in an object store's error document. Its other parts may quote credentials.
std::string error_code_in(const std::string& body) {
  pugi::xml_document document;
  document.load_buffer(body.data(), body.size());
  return printable(std::string_view(document.child("Error").child_value("Code")).substr(0, 100));
}

}  // namespace

void Attempts::count(const std::string& place, const std::string& cause,
                     std::chrono::duration<double> asked_pause) {
  using Seconds = std::chrono::duration<double>;
  const IoOptions& options = client_.options();
  if (failed_ >= options.retries) {
    throw Unreachable(cat(place, ": ", cause, " (attempts: ", failed_ + 1,
                          "); check the server, or allow more retries or a longer timeout"));
  }
  // Ranks must not return in step, so this is the one draw that no seed decides. It shapes no order.
  const double jitter = Random(std::random_device()()).uniform(0.5, 1);
  const Seconds backoff = failed_ == 0 ? Seconds() : options.backoff * std::exp2(std::min(failed_ - 1, 60U));
  const Seconds pause =
      std::max(std::min(backoff, Seconds(30)) * jitter, std::min(asked_pause, Seconds(600)));
  if (++failed_ == 4 || asked_pause > Seconds(10)) warn(cat(place, ": ", cause, "; trying again"));
  sleep_for(pause, client_.stop());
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
  for (const char* name :
       {"content-encoding", "content-length", "etag", "last-modified", "link", "x-amz-bucket-region"}) {
    if (const auto value = transfer.header(name)) answer.headers[name] = *value;
  }
  answer.body = transfer.read_rest(most);
  return answer;
}

HttpAnswer fetch(HttpClient& client, const HttpTarget& target, const HttpRequest& request) {
  constexpr std::uint64_t largest = std::uint64_t{256} << 20U;
  for (Attempts attempts(client);;) {
    HttpTransfer transfer(client, target, request);
    HttpAnswer answer = transfer.await_answer() ? take_answer(transfer, largest) : HttpAnswer();
    if (answer.body.size() > largest)
      throw IoError(
          cat(target.name, ": the answer is past the limit of ", largest, " bytes; check the server"));
    // S3 can fail after it has sent a status of 200, and calls a slow upload a bad request.
    const std::string code = request.body ? error_code_in(answer.body) : "";
    if (transfer.result() != CURLE_OK) {
      attempts.count_break(target.name, transfer);
    } else if (may_pass(answer.status) || (answer.ok() && !code.empty()) || code == "RequestTimeout") {
      attempts.count(target.name, cat("HTTP status ", answer.status, code.empty() ? "" : ", ", code),
                     transfer.retry_after());
    } else {
      return answer;
    }
  }
}

void refuse(const HttpTarget& target, const HttpAnswer& answer) {
  const long status = answer.status;
  const std::string code = error_code_in(answer.body);
  const std::string start = cat(target.name, ": HTTP status ", status, code.empty() ? "" : ", ", code);
  if (status == 404 || status == 410)
    throw NotFoundError(start + " (not found); check the URL or the pattern");
  if (status == 401) throw IoError(cat(start, " (unauthorised); ", target.credentials_hint));
  // Object stores answer 403 for a missing object to those who may not list.
  if (status == 403 && (code.empty() || code == "AccessDenied"))
    throw NotFoundError(cat(start, " (forbidden); ", target.credentials_hint));
  if (const std::string region = answer.header("x-amz-bucket-region");
      !region.empty() && (status == 301 || code == "AuthorizationHeaderMalformed")) {
    throw IoError(cat(start, "; the bucket is in the region ", quote(region), ", so set AWS_REGION to that"));
  }
  throw IoError(cat(start, "; ", target.credentials_hint));
}

}  // namespace wds
