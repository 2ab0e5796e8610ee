#pragma once

#include <functional>
#include <optional>
#include <string>

#include "wds/io/options.hpp"

namespace wds {

struct HttpRequest {
  std::string url{};
  Headers headers{};
  std::string method = "GET";
  std::optional<std::string_view> body{};

  // Credentials that libcurl turns into a header.
  std::string user{};
  std::string password{};
  std::string aws_scope{};  ///< If set, they sign the request, as CURLOPT_AWS_SIGV4 describes.
};

/// Where a remote object is, and how a request for it is allowed.
struct HttpTarget {
  std::string name{};  ///< As messages show it.
  std::string url{};
  /// Adds credentials. It is called only for requests to the origin of `url`.
  std::function<void(HttpRequest&)> authorize{};
  std::string credentials_hint = "check the URL and the credentials";
};

/// An http: or https: URL, with the user and password that it may hold.
HttpTarget web_target(const std::string& url);

/// `request` with the credentials and headers that its origin is due. Throws `UsageError` for a header that
/// would not stay one header.
HttpRequest authorized(HttpRequest request, const HttpTarget& target, const IoOptions& options);

}  // namespace wds
