#pragma once

#include <map>
#include <optional>
#include <string>

namespace wds {

/// One profile of AWS's credentials and config files.
class AwsProfile {
 public:
  explicit AwsProfile(std::string name);

  /// The one that the variables name, or else "default".
  static AwsProfile chosen();
  static std::optional<std::string> name_in_environment();

  /// A setting, or an empty text. One that is nested under another is named as in "s3.endpoint_url".
  std::string operator[](const std::string& key) const;
  bool has(const std::string& key) const { return !(*this)[key].empty(); }

  /// The endpoint that it gives for S3, or an empty text.
  std::string s3_endpoint() const;

  /// Its settings for single sign-on, as the text of a config file in which it is the default profile.
  std::string sign_on_config() const;

  const std::string& name() const { return name_; }
  bool exists() const { return !settings_.empty(); }
  /// A text that changes when any setting does.
  std::string identity() const;

 private:
  std::string name_;
  std::map<std::string, std::string> settings_;
};

/// `given`, or else the region that the variables or the profile name.
std::string aws_region(const std::string& given, const AwsProfile& profile);

/// The file of authorities that the variable or the profile names, or an empty text.
std::string aws_ca_bundle(const AwsProfile& profile);

}  // namespace wds
