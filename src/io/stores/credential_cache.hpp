#pragma once

#include <chrono>
#include <functional>
#include <optional>
#include <stop_token>
#include <string>

#include "wds/io/options.hpp"

/// Credentials that take a command or a request to get, shared by all threads of the process.
namespace wds {

/// Keys, or a bearer token as `keys.secret` alone.
struct Credentials {
  S3Keys keys{};
  std::optional<std::chrono::system_clock::time_point> expiry{};
};

/// The credentials of `source`, a text that tells their settings from any others. One thread calls `fetch`
/// when there are none, and again shortly before they expire.
S3Keys cached_credentials(const std::string& source, const std::function<Credentials()>& fetch,
                          const std::stop_token& stop);

/// Drops the credentials with this secret, since a server has refused them. Newer ones stay, so many refused
/// requests cause one renewal.
void forget_credentials(const std::string& secret);

/// Whether the user lets a cloud's metadata service be asked.
bool may_ask_metadata(const IoOptions& options);

}  // namespace wds
