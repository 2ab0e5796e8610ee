#include "io/stores/aws_library.hpp"

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

constexpr const char* ways_without_library =
    "pass a botocore session in Python, or choose a profile with 'credential_process = aws configure "
    "export-credentials --profile NAME'; for a public bucket, ask for anonymous access";

}  // namespace
}  // namespace wds

#ifndef WDS_SONAME_aws_c_auth

namespace wds {
namespace {

[[noreturn]] void refuse_without_aws(const std::string& purpose) {
  throw UsageError(cat(purpose,
                       " needs aws-c-auth, which this libwds was built without; build it with "
                       "conda-forge's aws-c-auth, ",
                       ways_without_library));
}

}  // namespace

Credentials ask_aws_library(const AwsQuery& query, std::chrono::duration<double> /*timeout*/,
                            const std::stop_token& /*stop*/) {
  refuse_without_aws(query.purpose);
}

Reader aws_reader() { refuse_without_aws("a role"); }

}  // namespace wds

#else

#include <aws/auth/credentials.h>
#include <aws/http/proxy.h>
#include <aws/io/channel_bootstrap.h>
#include <aws/io/event_loop.h>
#include <aws/io/host_resolver.h>
#include <aws/io/tls_channel_handler.h>
#include <aws/sdkutils/aws_profile.h>

#include "core/cancel.hpp"
#include "core/shared_library.hpp"

namespace wds {
namespace {

/// The soname ends in the major and minor version.
Package aws_package() {
  const std::string soname = WDS_SONAME_aws_c_auth;
  return {"aws-c-auth=" + soname.substr(soname.find(".so.") + 4)};
}

struct AwsFunctions {
  explicit AwsFunctions(const std::string& purpose)
      : library(WDS_SONAME_aws_c_auth, purpose, aws_package(), SharedLibrary::NeededBy::settings,
                ways_without_library) {
    aws_auth_library_init(allocator);
  }

  SharedLibrary library;
  WDS_FUNCTION(library, aws_default_allocator);
  WDS_FUNCTION(library, aws_auth_library_init);
  WDS_FUNCTION(library, aws_last_error);
  WDS_FUNCTION(library, aws_error_str);
  WDS_FUNCTION(library, aws_event_loop_group_new);
  WDS_FUNCTION(library, aws_event_loop_group_release);
  WDS_FUNCTION(library, aws_host_resolver_new_default);
  WDS_FUNCTION(library, aws_host_resolver_release);
  WDS_FUNCTION(library, aws_client_bootstrap_new);
  WDS_FUNCTION(library, aws_client_bootstrap_release);
  WDS_FUNCTION(library, aws_tls_ctx_options_init_default_client);
  WDS_FUNCTION(library, aws_tls_ctx_options_override_default_trust_store_from_path);
  WDS_FUNCTION(library, aws_tls_ctx_options_clean_up);
  WDS_FUNCTION(library, aws_tls_client_ctx_new);
  WDS_FUNCTION(library, aws_tls_ctx_release);
  WDS_FUNCTION(library, aws_profile_collection_new_from_buffer);
  WDS_FUNCTION(library, aws_profile_collection_release);
  WDS_FUNCTION(library, aws_credentials_provider_new_static);
  WDS_FUNCTION(library, aws_credentials_provider_new_sts);
  WDS_FUNCTION(library, aws_credentials_provider_new_sts_web_identity);
  WDS_FUNCTION(library, aws_credentials_provider_new_sso);
  WDS_FUNCTION(library, aws_credentials_provider_new_ecs_from_environment);
  WDS_FUNCTION(library, aws_credentials_provider_new_imds);
  WDS_FUNCTION(library, aws_credentials_provider_get_credentials);
  WDS_FUNCTION(library, aws_credentials_provider_release);
  WDS_FUNCTION(library, aws_credentials_get_access_key_id);
  WDS_FUNCTION(library, aws_credentials_get_secret_access_key);
  WDS_FUNCTION(library, aws_credentials_get_session_token);
  WDS_FUNCTION(library, aws_credentials_get_expiration_timepoint_seconds);
  aws_allocator* allocator = aws_default_allocator();
};

const AwsFunctions& aws_functions(const std::string& purpose) {
  static const AwsFunctions functions(purpose);
  return functions;
}

template <class T>
using Reference = std::unique_ptr<T, std::function<void(T*)> >;

aws_byte_cursor cursor_of(const std::string& text) {
  return {text.size(),
          text.empty() ? nullptr : reinterpret_cast<std::uint8_t*>(const_cast<char*>(text.data()))};
}

std::string text_at(aws_byte_cursor cursor) {
  return cursor.len == 0 ? "" : std::string(reinterpret_cast<const char*>(cursor.ptr), cursor.len);
}

/// What the library's thread hands over. That thread shares it, since we may have stopped waiting.
struct Answer {
  explicit Answer(const AwsFunctions& functions) : aws(functions) {}

  const AwsFunctions& aws;
  std::mutex mutex;
  std::condition_variable_any arrived;
  std::optional<int> error;
  std::optional<Credentials> credentials;
};

void take_credentials(aws_credentials* given, int error, void* share) noexcept {
  const std::unique_ptr<std::shared_ptr<Answer> > owner(static_cast<std::shared_ptr<Answer>*>(share));
  Answer& answer = **owner;
  const AwsFunctions& aws = answer.aws;
  const std::scoped_lock lock(answer.mutex);
  answer.error = error;
  if (given != nullptr) {
    // Some providers leave the expiry out. Their keys are renewed after a time that any of them outlasts.
    using Clock = std::chrono::system_clock;
    const std::uint64_t expiry = aws.aws_credentials_get_expiration_timepoint_seconds(given);
    answer.credentials = {{text_at(aws.aws_credentials_get_access_key_id(given)),
                           text_at(aws.aws_credentials_get_secret_access_key(given)),
                           text_at(aws.aws_credentials_get_session_token(given))},
                          expiry == 0 || expiry > UINT32_MAX
                              ? Clock::now() + std::chrono::minutes(15)
                              : Clock::time_point(std::chrono::seconds(expiry))};
  }
  answer.arrived.notify_all();
}

/// The library's threads and connections for one query, so that none are left for a fork to lose. We choose
/// the provider ourselves: the library's default chain asks the metadata address, lacks single sign-on, and
/// hides why a provider failed.
class Connection {
 public:
  Connection(const AwsFunctions& aws, const AwsQuery& query) : aws_(aws), query_(query) {
    aws_event_loop_group_options one_loop{};
    one_loop.loop_count = 1;
    loops_ = own(aws.aws_event_loop_group_new(aws.allocator, &one_loop), aws.aws_event_loop_group_release);
    aws_host_resolver_default_options names{};
    names.max_entries = 4;
    names.el_group = loops_.get();
    resolver_ = own(aws.aws_host_resolver_new_default(aws.allocator, &names), aws.aws_host_resolver_release);
    aws_client_bootstrap_options sockets{};
    sockets.event_loop_group = loops_.get();
    sockets.host_resolver = resolver_.get();
    bootstrap_ = own(aws.aws_client_bootstrap_new(aws.allocator, &sockets), aws.aws_client_bootstrap_release);

    aws_tls_ctx_options tls{};
    aws.aws_tls_ctx_options_init_default_client(&tls, aws.allocator);
    const Reference<aws_tls_ctx_options> cleaned(&tls, aws.aws_tls_ctx_options_clean_up);
    if (!query.ca_bundle.empty() && aws.aws_tls_ctx_options_override_default_trust_store_from_path(
                                        &tls, nullptr, query.ca_bundle.c_str()) != AWS_OP_SUCCESS) {
      throw UsageError(printable(query.ca_bundle) +
                       ": no certificates can be read from it; check AWS_CA_BUNDLE");
    }
    tls_ = own(aws.aws_tls_client_ctx_new(aws.allocator, &tls), aws.aws_tls_ctx_release);
  }

  Credentials fetch(std::chrono::duration<double> timeout, const std::stop_token& stop) {
    const auto provider =
        own(std::visit([this](const auto& service) { return provider_for(service); }, query_.service),
            aws_.aws_credentials_provider_release);
    const auto answer = std::make_shared<Answer>(aws_);
    auto* share = new std::shared_ptr(answer);
    if (aws_.aws_credentials_provider_get_credentials(provider.get(), take_credentials, share) !=
        AWS_OP_SUCCESS) {
      if (answer.use_count() > 1) delete share;
      fail(aws_.aws_error_str(aws_.aws_last_error()));
    }
    std::unique_lock lock(answer->mutex);
    answer->arrived.wait_for(lock, stop, timeout, [&] { return answer->error.has_value(); });
    throw_if_stopped(stop);
    if (answer->credentials) return *answer->credentials;
    fail(answer->error ? aws_.aws_error_str(*answer->error) : cat("no answer in ", timeout.count(), " s"));
  }

 private:
  aws_credentials_provider* provider_for(const AssumedRole& role) {
    aws_credentials_provider_static_options keys{};
    keys.access_key_id = cursor_of(role.source.id);
    keys.secret_access_key = cursor_of(role.source.secret);
    keys.session_token = cursor_of(role.source.session_token);
    const auto source = own(aws_.aws_credentials_provider_new_static(aws_.allocator, &keys),
                            aws_.aws_credentials_provider_release);
    auto options = options_for_profile<aws_credentials_provider_sts_options>();
    options.creds_provider = source.get();
    options.role_arn = cursor_of(role.arn);
    options.session_name = cursor_of(role.session_name);
    options.external_id = cursor_of(role.external_id);
    options.duration_seconds = role.seconds;
    return aws_.aws_credentials_provider_new_sts(aws_.allocator, &options);
  }

  aws_credentials_provider* provider_for(const WebIdentity& identity) {
    auto options = options_for_profile<aws_credentials_provider_sts_web_identity_options>();
    options.region = cursor_of(query_.region);
    options.role_arn = cursor_of(identity.arn);
    options.token_file_path = cursor_of(identity.token_file);
    options.role_session_name = cursor_of(identity.session_name);
    return aws_.aws_credentials_provider_new_sts_web_identity(aws_.allocator, &options);
  }

  /// The library is not left to read the config file, since it knows no quoted names and expands no
  /// variables.
  aws_credentials_provider* provider_for(const SingleSignOn& sign_on) {
    const aws_byte_cursor text = cursor_of(sign_on.config);
    const aws_byte_buf buffer{text.len, text.ptr, text.len, nullptr};
    const auto config =
        own(aws_.aws_profile_collection_new_from_buffer(aws_.allocator, &buffer, AWS_PST_CONFIG),
            aws_.aws_profile_collection_release);
    const std::string profile = "default";
    auto options = options_for_profile<aws_credentials_provider_sso_options>();
    options.config_file_cached = config.get();
    options.profile_name_override = cursor_of(profile);
    return aws_.aws_credentials_provider_new_sso(aws_.allocator, &options);
  }

  aws_credentials_provider* provider_for(ContainerRole /*service*/) {
    aws_credentials_provider_ecs_environment_options options{};
    options.bootstrap = bootstrap_.get();
    options.tls_ctx = tls_.get();
    return aws_.aws_credentials_provider_new_ecs_from_environment(aws_.allocator, &options);
  }

  aws_credentials_provider* provider_for(InstanceRole /*service*/) {
    aws_credentials_provider_imds_options options{};
    options.bootstrap = bootstrap_.get();
    return aws_.aws_credentials_provider_new_imds(aws_.allocator, &options);
  }

  template <class Options>
  Options options_for_profile() {
    static proxy_env_var_settings proxy{AWS_HPEV_ENABLE, AWS_HPCT_HTTP_LEGACY, nullptr};
    Options options{};
    options.bootstrap = bootstrap_.get();
    options.tls_ctx = tls_.get();
    options.proxy_ev_settings = &proxy;
    options.profile_name_override = cursor_of(query_.profile);
    return options;
  }

  template <class T, class Release>
  Reference<T> own(T* object, Release release) const {
    if (object == nullptr) fail(aws_.aws_error_str(aws_.aws_last_error()));
    return {object, release};
  }

  [[noreturn]] void fail(const std::string& cause) const {
    throw IoError(cat(query_.purpose, " gave no credentials (", printable(cause), "); ", query_.way_on));
  }

  const AwsFunctions& aws_;
  const AwsQuery& query_;
  Reference<aws_event_loop_group> loops_;
  Reference<aws_host_resolver> resolver_;
  Reference<aws_client_bootstrap> bootstrap_;
  Reference<aws_tls_ctx> tls_;
};

}  // namespace

Credentials ask_aws_library(const AwsQuery& query, std::chrono::duration<double> timeout,
                            const std::stop_token& stop) {
  return Connection(aws_functions(query.purpose), query).fetch(timeout, stop);
}

// The library tells its version only in the name of its file.
Reader aws_reader() {
  const std::filesystem::path path = aws_functions("a role").library.path();
  std::error_code ignored;
  const std::string file = std::filesystem::canonical(path, ignored).filename();
  const std::size_t suffix = file.find(".so.");
  return {suffix == std::string::npos ? "aws-c-auth" : "aws-c-auth " + file.substr(suffix + 4), path};
}

}  // namespace wds

#endif
