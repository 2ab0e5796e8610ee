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

  S3Keys aws_keys{};               ///< If set, they sign the request.
  std::string region{};            ///< Where the bucket is taken to be.
  std::string aws_service = "s3";  ///< As the signature names it.
  /// Set with credentials that may have expired. It is called when they are refused, so that the next request
  /// gets new ones.
  std::function<void()> on_refusal{};

  std::string ca_bundle{};  ///< If set, it replaces the system's authorities.
  bool avoids_proxy = false;
  bool keeps_encoding = false;  ///< Whether a Content-Encoding is left as it is.
};

/// Gives a request its credentials, and may lead it to the server that takes them.
using Authorize = std::function<void(HttpRequest&, const IoOptions&, const std::stop_token&)>;

/// Where a remote object is, and how a request for it is allowed.
struct HttpTarget {
  std::string name{};  ///< As messages show it.
  std::string url{};
  /// Adds credentials. It is called only for requests to the origin of `url`.
  Authorize authorize{};
  std::string credentials_hint = "check the URL and the credentials";
  /// Set for a bucket. It makes `authorize` send further requests to that region.
  std::function<void(const std::string& region)> move_to_region{};
  bool hides_host = false;  ///< Whether the host may be a piece of a password.
  /// Set for a bucket that is named in the path: the way on if its store does not take that.
  std::string addressing_hint{};
  /// Set for an object that has several URLs, to the one that stands for them all.
  std::string canonical_url{};

  /// What caches know the object by.
  const std::string& identity() const { return canonical_url.empty() ? url : canonical_url; }
};

/// An http: or https: URL, with the user and password that it may hold.
HttpTarget web_target(const std::string& url);

/// `request` with the credentials and headers that its origin is due. Throws `UsageError` for a header that
/// would not stay one header.
HttpRequest authorized(HttpRequest request, const HttpTarget& target, const IoOptions& options,
                       const std::stop_token& stop);

}  // namespace wds
