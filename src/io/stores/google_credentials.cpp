#include "io/stores/google_credentials.hpp"

#include <unistd.h>

#include <nlohmann/json.hpp>

#include "core/text.hpp"
#include "io/local/expanded_path.hpp"
#include "io/local/pipe.hpp"
#include "io/stores/credential_cache.hpp"
#include "io/stores/stores.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

Credentials token_lasting(std::string token, std::chrono::seconds time) {
  return {{.secret = std::move(token)}, std::chrono::system_clock::now() + time};
}

/// The file of application default credentials, if one is named or is where gcloud puts it.
std::optional<std::string> default_credentials_file() {
  if (auto named = environment("GOOGLE_APPLICATION_CREDENTIALS")) return named;
  const std::string folder = environment("CLOUDSDK_CONFIG").value_or(expanded_path("~/.config/gcloud"));
  const std::string path = folder + "/application_default_credentials.json";
  return ::access(path.c_str(), F_OK) == 0 ? std::optional(path) : std::nullopt;
}

/// Workload identity federation can name AWS's or Azure's metadata service as its source.
bool names_metadata_service(const std::string& file) {
  const std::string text = read_settings(file);
  return text.find("169.254.") != std::string::npos || text.find("fd00:ec2:") != std::string::npos ||
         text.find("//metadata") != std::string::npos;
}

/// gcloud asks the metadata address even when told not to, so it is given one that nothing can listen on. It
/// would remember that answer, so it also gets a folder of its own for its settings.
std::string gcloud_command(const std::string& file, bool may_use_metadata) {
  constexpr std::string_view without_metadata =
      "CLOUDSDK_CORE_CHECK_GCE_METADATA=false NO_GCE_CHECK=true GCE_METADATA_ROOT=127.0.0.1:0 "
      "GCE_METADATA_HOST=127.0.0.1:0 GCE_METADATA_IP=127.0.0.1:0 ";
  return cat(
      "command -v gcloud >/dev/null || exit 127; settings=$(mktemp -d) || exit; trap 'rm -rf \"$settings\"' "
      "EXIT; ",
      "CLOUDSDK_CONFIG=$settings GOOGLE_APPLICATION_CREDENTIALS='", join(split(file, '\''), "'\\''"), "' ",
      may_use_metadata ? "" : without_metadata, "CLOUDSDK_COMPONENT_MANAGER_DISABLE_UPDATE_CHECK=true ",
      "gcloud --quiet auth application-default print-access-token");
}

Credentials ask_gcloud(const std::string& file, const IoOptions& options, const std::stop_token& stop) {
  const std::string place = "'gcloud auth application-default print-access-token'";
  const bool metadata = may_ask_metadata(options);
  if (!metadata && names_metadata_service(file))
    throw IoError(printable(file) +
                  " names a metadata service, which is asked only with WDS_CLOUD_METADATA=1");
  const std::string command = gcloud_command(file, metadata);
  std::string token(trim(output_of(command, place, options.timeout, stop)));
  if (token.empty() || token.find_first_of(" \n") != std::string::npos)
    throw IoError(place + " printed no token; run it by hand");
  return token_lasting(std::move(token), std::chrono::minutes(45));  // A new one lasts an hour.
}

Credentials ask_google_metadata(const std::string& host, const IoOptions& options,
                                const std::stop_token& stop) {
  const HttpTarget target{
      .name = "Google's metadata service",
      .url = cat("http://", host, "/computeMetadata/v1/instance/service-accounts/default/token"),
      .credentials_hint = "check that the machine has a service account"};
  HttpClient client(
      {.timeout = options.timeout, .retries = std::min(options.retries, 3U), .backoff = options.backoff},
      stop);
  const HttpAnswer answer = fetch(
      client, target, {.url = target.url, .headers = {{"metadata-flavor", "Google"}}, .avoids_proxy = true});
  if (!answer.ok()) refuse(target, answer);
  try {
    const nlohmann::json json = nlohmann::json::parse(answer.body);
    return token_lasting(json.at("access_token").get<std::string>(),
                         std::chrono::seconds(json.at("expires_in").get<int>()));
  } catch (const nlohmann::json::exception&) {
    throw IoError(target.name + ": the answer holds no token; check GCE_METADATA_HOST");
  }
}

}  // namespace

std::string standard_google_token(const IoOptions& options, const std::stop_token& stop) {
  if (auto token = environment("GCS_OAUTH_TOKEN")) return *token;
  const std::optional<std::string> file = default_credentials_file();
  if (!file && !may_ask_metadata(options)) return {};
  const std::string host = environment("GCE_METADATA_HOST").value_or("metadata.google.internal");
  const auto fetch_token = [&] {
    try {
      return file ? ask_gcloud(*file, options, stop) : ask_google_metadata(host, options, stop);
    } catch (const IoError& error) {  // A login that has lapsed must not keep anyone from a public bucket.
      warn(cat("gs:// is read without a token, which only public buckets allow: ", error.what()));
      return token_lasting("", std::chrono::minutes(10));
    }
  };
  return cached_credentials(cat("Google\n", file.value_or(host), int{may_ask_metadata(options)}), fetch_token,
                            stop)
      .secret;
}

}  // namespace wds
