#pragma once

#include <optional>
#include <string>
#include <vector>

#include "io/http/http_retry.hpp"

/// Object stores, whose URLs become HTTP requests. Their keys are taken literally, with no escapes or query.
namespace wds {

/// A URL such as `s3://bucket/some/key`, in its parts.
struct StoreUrl {
  explicit StoreUrl(const std::string& url);

  /// The key, or for a directory bucket its folder, since such a bucket lists only whole folders.
  std::string listable_prefix() const;

  std::string root;  ///< Up to and with the slash before the key.
  std::string bucket;
  std::string key;
};

/// The request for an s3:, gs:, hf:, http: or https: URL. Nothing for other schemes.
std::optional<HttpTarget> target_of(const std::string& url, const IoOptions& options);

/// The URLs that start with `prefix`, a store's URL, in any order. Without `recursive`, those in subfolders
/// may be left out.
std::vector<std::string> list_objects(HttpClient& client, const std::string& prefix, bool recursive);

HttpTarget s3_target(const StoreUrl& url, const S3Options& options);

HttpTarget hub_target(const std::string& url, const TokenServiceOptions& options);
std::vector<std::string> list_hub(HttpClient& client, const std::string& prefix, bool recursive);

/// The first of these that is set, with a scheme and with no slash at its end.
std::string endpoint_of(const std::string& given, std::initializer_list<const char*> variables,
                        const std::string& standard);

/// Authorizes a request with a token, unless that is empty.
void add_bearer_token(HttpRequest& request, const std::string& token);

/// The text of a file of the user's settings; empty if there is none.
std::string read_settings(const std::string& path);

}  // namespace wds
