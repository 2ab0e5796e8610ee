#include "io/stores/aws_credentials.hpp"

#include <unistd.h>

#include <ctime>
#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/local/pipe.hpp"
#include "io/stores/aws_library.hpp"
#include "io/stores/aws_profile.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

std::string aws_variable(const char* name) { return std::string(trim(environment(name).value_or(""))); }

/// Reads "2019-05-29T00:21:43Z", also with a fraction of a second or an offset such as "+02:00".
std::optional<std::chrono::system_clock::time_point> parse_timestamp(const std::string& text) {
  std::tm time{};
  const char* rest = ::strptime(text.c_str(), "%Y-%m-%dT%H:%M:%S", &time);
  if (rest == nullptr) return std::nullopt;
  while (*rest == '.' || (*rest >= '0' && *rest <= '9')) ++rest;
  std::tm zone{};
  if (*rest != '\0' && ::strptime(rest, "%z", &zone) == nullptr) return std::nullopt;
  constexpr std::time_t latest = UINT32_MAX;  // The year 9999 would overflow the clock.
  return std::chrono::system_clock::from_time_t(
      std::clamp<std::time_t>(::timegm(&time) - zone.tm_gmtoff, 0, latest));
}

/// Neither the command nor its output is shown, since both may hold secrets.
Credentials run_credential_process(const AwsProfile& profile, const IoOptions& options,
                                   const std::stop_token& stop) {
  const std::string place = cat("the credential_process of the AWS profile ", quote(profile.name()));
  const std::string output = output_of(profile["credential_process"], place, options.timeout, stop);
  const nlohmann::json json = nlohmann::json::parse(output, nullptr, false);
  const auto text = [&](const char* key) {
    return json.contains(key) && json[key].is_string() ? json[key].get<std::string>() : "";
  };
  const Credentials credentials{{text("AccessKeyId"), text("SecretAccessKey"), text("SessionToken")},
                                parse_timestamp(text("Expiration"))};
  if (credentials.keys.id.empty() || credentials.keys.secret.empty() || !json.contains("Version") ||
      json["Version"] != 1 || (!credentials.expiry && !text("Expiration").empty())) {
    throw IoError(place +
                  R"( must print JSON with "Version": 1, "AccessKeyId", "SecretAccessKey" and, if any, an )"
                  R"("Expiration" such as 2030-01-31T12:00:00Z; run it by hand)");
  }
  return {credentials.keys, credentials.expiry};
}

/// Chooses the source of credentials in the order that AWS's own tools do.
class AwsSources {
 public:
  AwsSources(const IoOptions& options, const std::stop_token& stop) : options_(options), stop_(stop) {}

  S3Keys keys() const {
    if (S3Keys keys = from_variables(); !keys.id.empty() || !keys.secret.empty()) return keys;
    const AwsProfile profile = AwsProfile::chosen();
    const bool is_named = AwsProfile::name_in_environment().has_value();
    if (is_named && !profile.exists())
      refuse(profile, "is in neither the config file nor the credentials file");
    if (const WebIdentity identity{aws_variable("AWS_ROLE_ARN"), aws_variable("AWS_WEB_IDENTITY_TOKEN_FILE"),
                                   aws_variable("AWS_ROLE_SESSION_NAME")};
        !identity.token_file.empty() && !identity.arn.empty() && !profile.has("role_arn")) {
      return from_web_identity(profile, identity);
    }
    if (auto keys = from_profile(profile, 0)) return *keys;
    if (!may_ask_metadata(options_)) return {};
    if (environment("AWS_CONTAINER_CREDENTIALS_RELATIVE_URI") ||
        environment("AWS_CONTAINER_CREDENTIALS_FULL_URI"))
      return from_container(profile);
    return lower_case(aws_variable("AWS_EC2_METADATA_DISABLED")) == "true" ? S3Keys()
                                                                           : from_instance(profile);
  }

 private:
  static S3Keys from_variables() {
    return {aws_variable("AWS_ACCESS_KEY_ID"), aws_variable("AWS_SECRET_ACCESS_KEY"),
            aws_variable("AWS_SESSION_TOKEN")};
  }

  /// `depth` counts the roles that have led here by `source_profile`.
  std::optional<S3Keys> from_profile(const AwsProfile& profile, int depth) const {
    const bool has_keys = profile.has("aws_access_key_id") || profile.has("aws_secret_access_key");
    if (profile.has("role_arn") && (depth == 0 || !has_keys)) return from_role(profile, depth);
    if (profile.has("sso_account_id") || profile.has("sso_role_name")) {
      return ask(profile, SingleSignOn{profile.sign_on_config()},
                 cat("single sign-on for the AWS profile ", quote(profile.name())), "run 'aws sso login'");
    }
    if (has_keys)
      return S3Keys{profile["aws_access_key_id"], profile["aws_secret_access_key"],
                    profile["aws_session_token"]};
    if (profile.has("login_session")) {
      refuse(profile,
             "comes from 'aws login', which is read only through a credential_process or a botocore session");
    }
    if (!profile.has("credential_process")) return std::nullopt;
    return cached_credentials(
        profile.identity(), [&] { return run_credential_process(profile, options_, stop_); }, stop_);
  }

  S3Keys from_role(const AwsProfile& profile, int depth) const {
    const std::string session =
        profile.has("role_session_name") ? profile["role_session_name"] : cat("libwds-", ::getpid());
    if (profile.has("web_identity_token_file"))
      return from_web_identity(profile, {profile["role_arn"], profile["web_identity_token_file"], session});
    if (profile.has("mfa_serial"))
      refuse(profile, "asks for an MFA code, which only a credential_process can enter");
    const AssumedRole role{source_of_role(profile, depth), profile["role_arn"], session,
                           profile["external_id"],
                           parse_number<std::uint16_t>(profile["duration_seconds"]).value_or(3600)};
    return ask(profile, role, cat("the role of the AWS profile ", quote(profile.name())),
               "check that its source's keys may assume it", role.source.id);
  }

  S3Keys source_of_role(const AwsProfile& profile, int depth) const {
    constexpr int longest_chain = 16;
    if (depth > longest_chain)
      refuse(profile, "is its own source through a circle of source_profile settings");
    const std::string source = lower_case(profile["credential_source"]);
    std::optional<S3Keys> keys;
    if (profile.has("source_profile")) {
      keys = from_profile(AwsProfile(profile["source_profile"]), depth + 1);
    } else if (source == "environment") {
      keys = from_variables();
    } else if (source == "ecscontainer" || source == "ec2instancemetadata") {
      if (!may_ask_metadata(options_))
        refuse(profile,
               "takes its keys from a metadata service, which is asked only with WDS_CLOUD_METADATA=1");
      keys = source == "ecscontainer" ? from_container(profile) : from_instance(profile);
    }
    if (!keys || keys->id.empty())
      refuse(profile, "has a role, but no source_profile or credential_source that gives keys");
    return *keys;
  }

  S3Keys from_web_identity(const AwsProfile& profile, const WebIdentity& identity) const {
    return ask(profile, identity, "AWS web identity", "check the token's file, the role and its trust policy",
               identity.arn + identity.token_file);
  }

  S3Keys from_container(const AwsProfile& profile) const {
    return ask(profile, ContainerRole{}, "the AWS container's metadata service", "check that it has a role",
               aws_variable("AWS_CONTAINER_CREDENTIALS_FULL_URI"));
  }

  S3Keys from_instance(const AwsProfile& profile) const {
    return ask(profile, InstanceRole{}, "the EC2 metadata service",
               "check that the machine has a role, or turn cloud metadata off",
               aws_variable("AWS_EC2_METADATA_SERVICE_ENDPOINT"));
  }

  /// `detail` is whatever the credentials depend on besides the profile.
  template <class Service>
  S3Keys ask(const AwsProfile& profile, const Service& service, const std::string& purpose,
             const std::string& way_on, const std::string& detail = "") const {
    const AwsQuery query{service,
                         purpose,
                         way_on,
                         profile.name(),
                         aws_region(options_.s3.region, profile),
                         aws_ca_bundle(profile)};
    return cached_credentials(
        cat(purpose, "\n", detail, "\n", profile.identity()),
        [&] { return ask_aws_library(query, options_.timeout, stop_); }, stop_);
  }

  [[noreturn]] static void refuse(const AwsProfile& profile, const std::string& fault) {
    throw UsageError(cat("the AWS profile ", quote(profile.name()), " ", fault,
                         "; correct that, or choose another with AWS_PROFILE"));
  }

  const IoOptions& options_;
  const std::stop_token& stop_;
};

}  // namespace

S3Keys standard_aws_keys(const IoOptions& options, const std::stop_token& stop) {
  return AwsSources(options, stop).keys();
}

}  // namespace wds
