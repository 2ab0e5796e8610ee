#pragma once

#include <stop_token>
#include <string>

#include "wds/io/options.hpp"

namespace wds {

/// The token from `GCS_OAUTH_TOKEN`, from application default credentials or, if allowed, from the metadata
/// service. It is empty if there is none. Call it for each request, so that a renewed one takes effect.
std::string standard_google_token(const IoOptions& options, const std::stop_token& stop);

}  // namespace wds
