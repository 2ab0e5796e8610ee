// The requests for an s3: URL: in which region they go, and with which keys.

#include <mutex>

#include "core/text.hpp"
#include "io/stores/aws_credentials.hpp"
#include "io/stores/aws_profile.hpp"
#include "io/stores/credential_cache.hpp"
#include "io/stores/s3_address.hpp"
#include "io/stores/s3_express.hpp"
#include "io/stores/stores.hpp"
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
  const BucketAddress address(url.bucket, options, profile);
  const std::string base = address.url(region);
  const bool is_express = is_directory_bucket(url.bucket);
  const auto authorize = [base, region, address, is_express, ca_bundle = aws_ca_bundle(profile)](
                             HttpRequest& request, const IoOptions& io, const std::stop_token& stop) {
    request.region = bucket_regions().find(base, region);
    if (request.region != region && request.url.starts_with(base))
      request.url.replace(0, base.size(), address.url(request.region));
    request.ca_bundle = ca_bundle;
    if (is_express) request.aws_service = "s3express";
    if (!io.s3.anonymous) add_keys(request, io.s3.keys ? io.s3.keys() : standard_aws_keys(io, stop));
  };
  const std::string path = "/" + escaped_path(url.key);
  HttpTarget target{
      .name = shown(url.root + url.key),
      .url = base + path,
      .authorize = authorize,
      .credentials_hint =
          "check the name, and the keys in AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY or the profile in "
          "~/.aws, without which a request goes unsigned; for a machine's or container's own role, set "
          "WDS_CLOUD_METADATA=1",
      .move_to_region = [base](const std::string& named) { bucket_regions().set(base, named); },
      .addressing_hint = address.addressing_hint(),
      .canonical_url = address.identity(region) + path};
  return is_express ? with_express_sessions(std::move(target), base) : target;
}

}  // namespace wds
