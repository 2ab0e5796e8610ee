#include "io/http/http_request.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "io/http/aws_signature.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

bool has_control_character(std::string_view text) {
  return std::any_of(text.begin(), text.end(), [](unsigned char c) { return c < ' ' && c != '\t'; });
}

// Neither part is shown, since either may be a secret that was put in the wrong place.
void check_header(const std::string& name, const std::string& value, const HttpTarget& target) {
  if (name.empty() || name.find_first_of(": \t") != std::string::npos || has_control_character(name)) {
    throw UsageError(target.name +
                     ": a header's name is empty, or holds a colon, a space or a line break; correct it");
  }
  if (has_control_character(value)) {
    throw UsageError(cat(target.name, ": the value for ", quote(name),
                         " holds a line break or a control character; remove it"));
  }
}

}  // namespace

HttpTarget web_target(const std::string& url) {
  const auto log_in = [login = login_of(url)](HttpRequest& request, const IoOptions&,
                                              const std::stop_token&) {
    std::tie(request.user, request.password) = login;
  };
  return {.name = shown(url),
          .url = url,
          .authorize = log_in,
          .hides_host = without_credentials(url) != redacted(url)};
}

HttpRequest authorized(HttpRequest request, const HttpTarget& target, const IoOptions& options,
                       const std::stop_token& stop) {
  const std::string origin = origin_of(request.url);
  if (target.authorize && origin == origin_of(target.url)) target.authorize(request, options, stop);
  for (const OriginHeaders& given : options.headers) {
    if (origin_of(given.origin) != origin) continue;
    for (const Headers& headers : {given.headers, given.fresh ? given.fresh() : Headers()}) {
      for (const auto& [name, value] : headers) request.headers[lower_case(name)] = trim(value);
    }
    if (given.fresh && !request.on_refusal) request.on_refusal = [] {};  // Each request calls it anyway.
  }
  if (!request.aws_keys.id.empty() && !request.headers.contains("authorization"))
    sign_for_s3(request, std::chrono::system_clock::now());
  for (const auto& [name, value] : request.headers) check_header(name, value, target);
  return request;
}

}  // namespace wds
