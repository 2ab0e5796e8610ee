#pragma once

#include <variant>

#include "core/support_list.hpp"
#include "io/stores/credential_cache.hpp"

/// The credentials that AWS's own library, aws-c-auth, fetches from a service. It is loaded at first use.
namespace wds {

struct AssumedRole {
  S3Keys source;
  std::string arn;
  std::string session_name;
  std::string external_id;
  std::uint16_t seconds = 3600;
};
struct WebIdentity {
  std::string arn;
  std::string token_file;
  std::string session_name;
};
struct SingleSignOn {
  std::string config;  ///< The text of a config file, whose default profile signs on.
};
struct ContainerRole {};
struct InstanceRole {};

struct AwsQuery {
  std::variant<AssumedRole, WebIdentity, SingleSignOn, ContainerRole, InstanceRole> service;
  std::string purpose;  ///< Starts a message.
  std::string way_on;   ///< Ends the message of a refusal.
  std::string profile;
  std::string region;
  std::string ca_bundle;
};

/// Throws a `UsageError` that says what to install if the library is not there.
Credentials ask_aws_library(const AwsQuery& query, std::chrono::duration<double> timeout,
                            const std::stop_token& stop);

/// For `format_support`. It loads the library, and asks no service.
Reader aws_reader();

}  // namespace wds
