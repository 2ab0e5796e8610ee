// Where an s3: URL's requests go, and with which keys.

#include <mutex>

#include "core/text.hpp"
#include "io/aws_credentials.hpp"
#include "io/aws_profile.hpp"
#include "io/credential_cache.hpp"
#include "io/stores.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

/// The regions that servers have named for buckets, so that a process is sent on only once for each.
class BucketRegions {
 public:
  std::string find(const std::string& bucket, const std::string& otherwise) {
    const std::scoped_lock lock(mutex_);
    return regions_.contains(bucket) ? regions_.at(bucket) : otherwise;
  }
  void set(const std::string& bucket, const std::string& region) {
    const std::scoped_lock lock(mutex_);
    regions_[bucket] = region;
  }

 private:
  std::mutex mutex_;
  std::map<std::string, std::string> regions_;
};

BucketRegions& bucket_regions() {
  static auto* const regions = new BucketRegions;  // Threads may still read while the process exits.
  return *regions;
}

std::string s3_endpoint_of(const S3Options& options, const AwsProfile& profile) {
  const std::string ignoring =
      environment("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS").value_or(profile["ignore_configured_endpoint_urls"]);
  if (options.endpoint.empty() && lower_case(ignoring) == "true") return {};
  const std::string endpoint = endpoint_of(options.endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "");
  return endpoint.empty() ? endpoint_of(profile.s3_endpoint(), {"AWS_ENDPOINT_URL_S3"}, "") : endpoint;
}

std::string bucket_url(const std::string& endpoint, const std::string& bucket, const std::string& region) {
  if (!endpoint.empty()) return cat(endpoint, "/", bucket);
  const std::string host =
      cat("s3.", region, region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
  // Amazon's certificate does not cover a bucket with a dot in its name.
  return bucket.find('.') != std::string::npos ? cat("https://", host, "/", bucket)
                                               : cat("https://", bucket, ".", host);
}

void add_keys(HttpRequest& request, const S3Keys& keys) {
  if (keys.id.empty() && keys.secret.empty()) return;
  if (keys.id.empty() || keys.secret.empty()) {
    throw UsageError(
        "an S3 access key's id and its secret go together; set both AWS_ACCESS_KEY_ID and "
        "AWS_SECRET_ACCESS_KEY");
  }
  if (printable(keys.id) != keys.id)
    throw UsageError("the S3 access key's id holds a control character; remove it");
  request.aws_keys = keys;
  request.on_refusal = [secret = keys.secret] { forget_credentials(secret); };
}

}  // namespace

HttpTarget s3_target(const StoreUrl& url, const S3Options& options) {
  const AwsProfile profile = AwsProfile::chosen();
  const std::string region = aws_region(options.region, profile);
  const std::string endpoint = s3_endpoint_of(options, profile);
  const std::string base = bucket_url(endpoint, url.bucket, region);
  const auto authorize = [base, region, endpoint, bucket = url.bucket, ca_bundle = aws_ca_bundle(profile)](
                             HttpRequest& request, const IoOptions& io, const std::stop_token& stop) {
    request.region = bucket_regions().find(base, region);
    if (request.url.starts_with(base))
      request.url.replace(0, base.size(), bucket_url(endpoint, bucket, request.region));
    request.ca_bundle = ca_bundle;
    if (!io.s3.anonymous) add_keys(request, io.s3.keys ? io.s3.keys() : standard_aws_keys(io, stop));
  };
  return {
      shown(url.root + url.key), cat(base, "/", escaped_path(url.key)), authorize,
      "check the name, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or the profile in ~/.aws, "
      "without which a request goes unsigned; "
      "for a machine's or container's own role, set WDS_CLOUD_METADATA=1",
      [base](const std::string& named) { bucket_regions().set(base, named); }};
}

}  // namespace wds
