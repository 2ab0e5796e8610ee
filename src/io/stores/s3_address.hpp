#pragma once

#include <string>

#include "io/stores/aws_profile.hpp"
#include "wds/io/options.hpp"

namespace wds {

/// Where the requests for an S3 bucket go, by the rules of AWS's own clients. A URL has no slash at its end.
class BucketAddress {
 public:
  BucketAddress(std::string bucket, const S3Options& options, const AwsProfile& profile);

  std::string url(const std::string& region) const;

  /// The same whatever the addressing style. Stored caches depend on its spelling.
  std::string identity(const std::string& region) const;

  /// The way on if the store takes only virtual-hosted addresses. Empty if the address is one, or is
  /// Amazon's.
  std::string addressing_hint() const;

 private:
  /// What the user must change before the bucket can be named in the host, or an empty text.
  std::string obstacle() const;
  bool is_in_host() const;

  std::string bucket_;
  std::string endpoint_;  // Empty for Amazon's own.
  AddressingStyle style_;
};

}  // namespace wds
