#include "io/http/aws_signature.hpp"

#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <algorithm>
#include <array>
#include <ctime>

#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

using Sha256 = std::array<unsigned char, 32>;

[[noreturn]] void fail_to_sign() {
  throw UsageError("OpenSSL offers no SHA-256 to sign a request to S3 with; check its configuration");
}

Sha256 sha256_of(std::string_view text) {
  Sha256 digest{};
  if (EVP_Digest(text.data(), text.size(), digest.data(), nullptr, EVP_sha256(), nullptr) != 1)
    fail_to_sign();
  return digest;
}

template <class Key>
Sha256 hmac_of(const Key& key, std::string_view text) {
  Sha256 digest{};
  if (HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()),
           reinterpret_cast<const unsigned char*>(text.data()), text.size(), digest.data(),
           nullptr) == nullptr) {
    fail_to_sign();
  }
  return digest;
}

std::string hex_digits(const Sha256& digest) {
  std::string text;
  for (const unsigned char byte : digest) text += hex(byte).substr(14);
  return text;
}

std::string canonical_query(std::string_view query) {
  std::vector<std::pair<std::string_view, std::string_view>> parameters;
  for (const std::string_view parameter : split(query, '&')) {
    const std::string_view name = parameter.substr(0, parameter.find('='));
    if (!name.empty())
      parameters.emplace_back(name, parameter.substr(std::min(name.size() + 1, parameter.size())));
  }
  std::ranges::sort(parameters);
  std::string text;
  for (const auto& [name, value] : parameters) text += cat(text.empty() ? "" : "&", name, "=", value);
  return text;
}

std::string with_single_spaces(std::string text) {
  text.erase(std::unique(text.begin(), text.end(), [](char a, char b) { return a == ' ' && b == ' '; }),
             text.end());
  return text;
}

std::string amazon_time(std::chrono::system_clock::time_point time) {
  const std::time_t seconds = std::chrono::system_clock::to_time_t(time);
  std::tm parts{};
  std::array<char, 32> text{};
  return {text.data(),
          std::strftime(text.data(), text.size(), "%Y%m%dT%H%M%SZ", ::gmtime_r(&seconds, &parts))};
}

}  // namespace

void sign_for_s3(HttpRequest& request, std::chrono::system_clock::time_point now) {
  const S3Keys& keys = request.aws_keys;
  const RequestTarget target = request_target_of(request.url);
  const std::string time = amazon_time(now);
  const std::string day = time.substr(0, 8);
  request.headers.emplace("host", target.host);
  request.headers.emplace("x-amz-content-sha256", "UNSIGNED-PAYLOAD");
  request.headers["x-amz-date"] = time;
  if (!keys.session_token.empty()) request.headers["x-amz-security-token"] = keys.session_token;

  // Other headers stay unsigned, since a proxy may change them.
  std::vector<std::string> names;
  std::string lines;
  for (const auto& [name, value] : request.headers) {
    if (name != "host" && name != "content-type" && !name.starts_with("x-amz-")) continue;
    names.push_back(name);
    lines += cat(name, ":", with_single_spaces(value), "\n");
  }
  const std::string canonical =
      cat(request.method, "\n", target.path, "\n", canonical_query(target.query), "\n", lines, "\n",
          join(names, ";"), "\n", request.headers["x-amz-content-sha256"]);
  const std::string scope = cat(day, "/", request.region, "/", request.aws_service, "/aws4_request");
  const Sha256 key =
      hmac_of(hmac_of(hmac_of(hmac_of("AWS4" + keys.secret, day), request.region), request.aws_service),
              "aws4_request");
  const Sha256 signature =
      hmac_of(key, cat("AWS4-HMAC-SHA256\n", time, "\n", scope, "\n", hex_digits(sha256_of(canonical))));
  request.headers["authorization"] =
      cat("AWS4-HMAC-SHA256 Credential=", keys.id, "/", scope, ", SignedHeaders=", join(names, ";"),
          ", Signature=", hex_digits(signature));
}

}  // namespace wds
