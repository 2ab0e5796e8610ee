#include "core/text.hpp"
#include "io/stores.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

using Settings = std::map<std::string, std::string>;

/// The chosen profile in AWS's credentials or config file. The INI libraries cut lines at 200 bytes, and a
/// session token is longer.
Settings profile_in(const char* variable, const std::string& file) {
  const std::string profile = environment("AWS_PROFILE").value_or("default");
  const std::string text =
      read_settings(environment(variable).value_or(cat(environment("HOME").value_or(""), "/.aws/", file)));
  Settings settings;
  bool chosen = false;
  for (std::string_view line : split(text, '\n')) {
    line = trim(line);
    if (line.starts_with('[')) {
      const std::string_view section = trim(line.substr(1, line.find(']') - 1));
      chosen = section == profile || section == "profile " + profile;
    } else if (const std::size_t equals = line.find('='); chosen && equals != std::string_view::npos) {
      settings[lower_case(trim(line.substr(0, equals)))] = trim(line.substr(equals + 1));
    }
  }
  return settings;
}

/// Looked up for each request, so that keys which are renewed in the file take effect.
S3Keys standard_keys() {
  const auto variable = [](const char* name) { return std::string(trim(environment(name).value_or(""))); };
  S3Keys keys{variable("AWS_ACCESS_KEY_ID"), variable("AWS_SECRET_ACCESS_KEY"),
              variable("AWS_SESSION_TOKEN")};
  if (!keys.id.empty() || !keys.secret.empty()) return keys;
  Settings settings = profile_in("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  settings.merge(profile_in("AWS_CONFIG_FILE", "config"));
  if (const auto profile = environment("AWS_PROFILE"); profile && !settings.contains("aws_access_key_id")) {
    throw UsageError(cat("AWS_PROFILE is ", quote(*profile),
                         ", for which the credentials file has no keys; add them, or run 'aws configure "
                         "export-credentials --format env'"));
  }
  return {settings["aws_access_key_id"], settings["aws_secret_access_key"], settings["aws_session_token"]};
}

std::string region_of(const S3Options& options) {
  std::string region = options.region;
  for (const char* variable : {"AWS_REGION", "AWS_DEFAULT_REGION"}) {
    if (region.empty()) region = trim(environment(variable).value_or(""));
  }
  if (region.empty()) region = profile_in("AWS_CONFIG_FILE", "config")["region"];
  if (escaped(region) != region)
    throw UsageError(cat("the region ", quote(region), " has odd characters; give one such as eu-west-1"));
  return region.empty() ? "us-east-1" : region;
}

void sign(HttpRequest& request, const S3Keys& keys, const std::string& region) {
  if (keys.id.empty() && keys.secret.empty()) return;
  if (keys.id.empty() || keys.secret.empty()) {
    throw UsageError(
        "an S3 access key's id and its secret go together; set both AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY");
  }
  if (printable(keys.id) != keys.id)
    throw UsageError("the S3 access key's id holds a control character; remove it");
  request.user = keys.id;
  request.password = keys.secret;
  request.aws_scope = cat("aws:amz:", region, ":s3");
  request.headers["x-amz-content-sha256"] = "UNSIGNED-PAYLOAD";
  if (!keys.session_token.empty()) request.headers["x-amz-security-token"] = keys.session_token;
}

}  // namespace

HttpTarget s3_target(const StoreUrl& url, const S3Options& options) {
  const std::string region = region_of(options);
  const std::string host =
      cat("s3.", region, region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
  const std::string endpoint = endpoint_of(options.endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "");
  // Amazon's certificate does not cover a bucket with a dot in its name.
  const std::string base = !endpoint.empty() ? cat(endpoint, "/", url.bucket)
                           : url.bucket.find('.') != std::string::npos
                               ? cat("https://", host, "/", url.bucket)
                               : cat("https://", url.bucket, ".", host);
  HttpTarget target{
      printable(url.root + url.key),
      cat(base, "/", escaped_path(url.key)),
      {},
      "check the name, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or ~/.aws/credentials"};
  if (options.anonymous) return target;
  target.authorize = [keys = options.keys ? options.keys : standard_keys, region](HttpRequest& request) {
    sign(request, keys(), region);
  };
  return target;
}

}  // namespace wds
