#include "io/stores/s3_express.hpp"

#include <pugixml.hpp>

#include "core/text.hpp"
#include "io/http/http_retry.hpp"
#include "io/stores/credential_cache.hpp"

namespace wds {
namespace {

/// Whether its letters all occur in `text` in that order, as those of "usw2" do in "us-west-2".
bool abbreviates(std::string_view abbreviation, std::string_view text) {
  for (const char letter : text) {
    if (abbreviation.starts_with(letter)) abbreviation.remove_prefix(1);
  }
  return abbreviation.empty();
}

Credentials create_session(const HttpTarget& bucket, const IoOptions& options, const std::stop_token& stop) {
  // Every session lasts five minutes. The expiry that the server states is by its clock, not by ours.
  const auto expiry = std::chrono::system_clock::now() + std::chrono::minutes(5);
  HttpClient client(options, stop);
  const HttpAnswer answer = fetch(client, bucket, {bucket.url + "?session"});
  if (!answer.ok()) refuse(bucket, answer);
  pugi::xml_document document;
  document.load_buffer(answer.body.data(), answer.body.size());
  const pugi::xml_node given = document.document_element().child("Credentials");
  const S3Keys keys{given.child_value("AccessKeyId"), given.child_value("SecretAccessKey"),
                    given.child_value("SessionToken")};
  if (keys.id.empty() || keys.secret.empty() || keys.session_token.empty())
    throw IoError(bucket.name + ": the answer holds no keys; check the endpoint");
  return {keys, expiry};
}

}  // namespace

bool is_directory_bucket(std::string_view bucket) {
  return bucket.ends_with("--x-s3") || bucket.ends_with("--xa-s3");
}

std::string zone_of(const std::string& bucket, const std::string& region) {
  const std::string name = bucket.substr(0, bucket.rfind("--"));
  const std::size_t dashes = name.rfind("--");
  if (dashes == std::string::npos || dashes + 2 == name.size()) {
    throw UsageError(cat("the directory bucket ", quote(bucket),
                         " names no zone; give its whole name, such as data--usw2-az1--x-s3"));
  }
  std::string zone = name.substr(dashes + 2);
  // No server could name the right region, since the host of a zone exists only in its own.
  if (!abbreviates(zone.substr(0, zone.find('-')), region)) {
    throw UsageError(cat("the directory bucket ", quote(bucket), " is in the zone ", quote(zone),
                         ", which is not in the region ", quote(region),
                         "; set AWS_REGION to the zone's region"));
  }
  return zone;
}

HttpTarget with_express_sessions(HttpTarget target, const std::string& bucket_url) {
  HttpTarget bucket = target;
  bucket.name += " (CreateSession)";
  bucket.url = bucket_url + "/";
  bucket.credentials_hint = "check the name, and that the keys are allowed s3express:CreateSession";
  target.authorize = [bucket](HttpRequest& request, const IoOptions& io, const std::stop_token& stop) {
    bucket.authorize(request, io, stop);
    if (request.aws_keys.id.empty()) return;
    const S3Keys session = cached_credentials(
        cat("S3 Express\n", bucket.url, "\n", request.aws_keys.id, "\n", request.aws_keys.secret),
        [&] { return create_session(bucket, io, stop); }, stop);
    request.aws_keys = {session.id, session.secret};
    request.headers["x-amz-s3session-token"] = session.session_token;
    request.on_refusal = [secret = session.secret] { forget_credentials(secret); };
  };
  return target;
}

}  // namespace wds
