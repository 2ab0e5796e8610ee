#include "io/stores/s3_address.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "io/stores/s3_express.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"

namespace wds {
namespace {

std::string s3_endpoint_of(const S3Options& options, const AwsProfile& profile) {
  const std::string ignoring =
      environment("AWS_IGNORE_CONFIGURED_ENDPOINT_URLS").value_or(profile["ignore_configured_endpoint_urls"]);
  if (options.endpoint.empty() && lower_case(ignoring) == "true") return {};
  const std::string endpoint = endpoint_of(options.endpoint, {"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, "");
  return endpoint.empty() ? endpoint_of(profile.s3_endpoint(), {"AWS_ENDPOINT_URL_S3"}, "") : endpoint;
}

AddressingStyle addressing_style_of(const S3Options& options, const AwsProfile& profile) {
  if (options.addressing_style) return *options.addressing_style;
  const auto variable = environment("WDS_S3_ADDRESSING_STYLE");
  const std::string style = lower_case(trim(variable.value_or(profile["s3.addressing_style"])));
  if (style.empty() || style == "auto") return AddressingStyle::automatic;
  if (style == "path") return AddressingStyle::path;
  if (style == "virtual") return AddressingStyle::virtual_hosted;
  throw UsageError(cat(variable ? "WDS_S3_ADDRESSING_STYLE"
                                : cat("the addressing_style of the AWS profile ", quote(profile.name())),
                       " is ", quote(style), "; make it virtual, path or auto"));
}

std::string amazon_domain(const std::string& region) {
  return cat(region, region.starts_with("cn-") ? ".amazonaws.com.cn" : ".amazonaws.com");
}

bool is_host_label(std::string_view label) {
  return !label.empty() && label.size() <= 63 && !label.starts_with('-') && !label.ends_with('-') &&
         label.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789-") == std::string_view::npos;
}

bool names_ip_address(const std::string& url) {
  const std::string host = request_target_of(url).host;
  return host.starts_with('[') || host.find_first_not_of("0123456789.:") == std::string::npos;
}

std::string with_subdomain(std::string url, const std::string& name) {
  const std::size_t start = url.find("://") + 3;
  const std::size_t login_end = url.rfind('@', url.find('/', start));
  return url.insert(login_end == std::string::npos ? start : login_end + 1, name + ".");
}

}  // namespace

BucketAddress::BucketAddress(std::string bucket, const S3Options& options, const AwsProfile& profile)
    : bucket_(std::move(bucket)),
      endpoint_(s3_endpoint_of(options, profile)),
      style_(is_directory_bucket(bucket_) ? AddressingStyle::virtual_hosted
                                          : addressing_style_of(options, profile)) {}

std::string BucketAddress::url(const std::string& region) const {
  std::string service = endpoint_;
  if (service.empty()) {
    const std::string name = is_directory_bucket(bucket_) ? "s3express-" + zone_of(bucket_, region) : "s3";
    service = cat("https://", name, ".", amazon_domain(region));
  }
  return is_in_host() ? with_subdomain(service, bucket_) : cat(service, "/", bucket_);
}

std::string BucketAddress::identity(const std::string& region) const {
  if (!endpoint_.empty()) return cat(endpoint_, "/", bucket_);
  const std::string service = "https://s3." + amazon_domain(region);
  return bucket_.find('.') == std::string::npos ? with_subdomain(service, bucket_)
                                                : cat(service, "/", bucket_);
}

std::string BucketAddress::addressing_hint() const {
  if (endpoint_.empty() || is_in_host()) return {};
  const std::string cause = obstacle();
  const std::string setting =
      "set addressing_style to virtual in the S3 options or the s3 block of the AWS profile, or set "
      "WDS_S3_ADDRESSING_STYLE=virtual";
  if (cause.empty()) return setting;
  return style_ == AddressingStyle::virtual_hosted ? cause : cat(cause, ", and ", setting);
}

std::string BucketAddress::obstacle() const {
  if (!endpoint_.empty() && names_ip_address(endpoint_))
    return "give the endpoint by its host's name in place of an IP address";
  if (!std::ranges::all_of(split(bucket_, '.'), is_host_label))
    return "use a bucket whose name can be part of a host's, with only small letters, digits and hyphens";
  if (bucket_.find('.') != std::string::npos && scheme_of(endpoint_) != "http")
    return "use a bucket with no dot in its name, since a wildcard certificate covers none";
  return {};
}

bool BucketAddress::is_in_host() const {
  const bool is_wanted =
      style_ == AddressingStyle::automatic ? endpoint_.empty() : style_ == AddressingStyle::virtual_hosted;
  return is_wanted && obstacle().empty();
}

}  // namespace wds
