#include "io/stores/stores.hpp"

#include <fstream>
#include <pugixml.hpp>
#include <set>
#include <sstream>

#include "core/text.hpp"
#include "io/stores/credential_cache.hpp"
#include "io/stores/google_credentials.hpp"
#include "io/stores/s3_express.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

HttpTarget gs_target(const StoreUrl& url, const TokenServiceOptions& options) {
  const std::string endpoint =
      endpoint_of(options.endpoint, {"STORAGE_EMULATOR_HOST"}, "https://storage.googleapis.com");
  const auto authorize = [](HttpRequest& request, const IoOptions& io, const std::stop_token& stop) {
    add_bearer_token(request, io.gs.token ? io.gs.token() : standard_google_token(io, stop));
  };
  return {
      shown(url.root + url.key), cat(endpoint, "/", url.bucket, "/", escaped_path(url.key)), authorize,
      "check the name, and run 'gcloud auth application-default login', set GCS_OAUTH_TOKEN, or on Google "
      "Cloud set WDS_CLOUD_METADATA=1"};
}

/// ListObjectsV2, which Google's XML API has too.
std::vector<std::string> list_bucket(HttpClient& client, const StoreUrl& url, bool recursive) {
  HttpTarget bucket = target_of(url.root, client.options()).value();
  bucket.name = shown(url.root + url.key);
  std::vector<std::string> urls;
  std::set<std::string> tokens;
  for (std::string token; tokens.insert(token).second;) {
    const std::string query =
        cat(token.empty() ? "?" : cat("?continuation-token=", escaped(token), "&"),
            recursive ? "" : "delimiter=%2F&", "list-type=2&prefix=", escaped(url.listable_prefix()));
    const HttpAnswer answer = fetch(client, bucket, {bucket.url + query});
    if (!answer.ok()) refuse(bucket, answer);
    pugi::xml_document document;
    const bool parsed = document.load_buffer(answer.body.data(), answer.body.size());
    const pugi::xml_node page = document.child("ListBucketResult");
    if (!parsed || !page)
      throw IoError(bucket.name + ": the answer is not a whole listing of a bucket; check the endpoint");
    for (const pugi::xml_node object : page.children("Contents")) {
      const std::string key = object.child_value("Key");
      if (key.starts_with(url.key)) urls.push_back(url.root + key);
    }
    if (!page.child("IsTruncated").text().as_bool()) return urls;
    token = page.child_value("NextContinuationToken");
  }
  throw IoError(
      bucket.name +
      ": the listing is cut short and names no new page; check the server, or name the shards with braces");
}

}  // namespace

StoreUrl::StoreUrl(const std::string& url) {
  const std::size_t start = url.find("://") + 3;
  const std::size_t slash = std::min(url.find('/', start), url.size());
  bucket = url.substr(start, slash - start);
  root = url.substr(0, slash) + "/";
  key = url.substr(std::min(slash + 1, url.size()));
  if (bucket.empty() || escaped(bucket) != bucket) {  // it becomes part of a host's name
    throw UsageError(
        shown(url) +
        ": the bucket's name is empty or has odd characters; write scheme://bucket/key, with no credentials");
  }
}

std::string StoreUrl::listable_prefix() const {
  return is_directory_bucket(bucket) ? key.substr(0, key.rfind('/') + 1) : key;
}

std::optional<HttpTarget> target_of(const std::string& url, const IoOptions& options) {
  const std::string scheme = scheme_of(url);
  if (scheme == "s3") return s3_target(StoreUrl(url), options.s3);
  if (scheme == "gs") return gs_target(StoreUrl(url), options.gs);
  if (scheme == "hf") return hub_target(url, options.hf);
  return is_web(url) ? std::optional(web_target(url)) : std::nullopt;
}

std::vector<std::string> list_objects(HttpClient& client, const std::string& prefix, bool recursive) {
  return scheme_of(prefix) == "hf" ? list_hub(client, prefix, recursive)
                                   : list_bucket(client, StoreUrl(prefix), recursive);
}

std::string endpoint_of(const std::string& given, std::initializer_list<const char*> variables,
                        const std::string& standard) {
  std::string endpoint = given;
  for (const char* variable : variables) {
    if (endpoint.empty()) endpoint = trim(environment(variable).value_or(""));
  }
  if (endpoint.empty()) return standard;
  endpoint.erase(endpoint.find_last_not_of('/') + 1);
  if (is_web(endpoint)) return endpoint;
  // Only Google's variable is known without a scheme; elsewhere a guess could send keys in the clear.
  if (given.empty() && std::string_view(*variables.begin()) == "STORAGE_EMULATOR_HOST")
    return "http://" + endpoint;
  throw UsageError(cat("the endpoint in the options, a profile or ", *variables.begin(),
                       " is no web URL; start it with https:// or http://"));
}

void add_bearer_token(HttpRequest& request, const std::string& token) {
  const std::string text(trim(token));
  if (text.empty()) return;
  request.headers["authorization"] = "Bearer " + text;
  request.on_refusal = [text] { forget_credentials(text); };
}

std::string read_settings(const std::string& path) {
  std::ostringstream text;
  text << std::ifstream(path).rdbuf();
  return std::string(without_bom(text.view()));
}

}  // namespace wds
