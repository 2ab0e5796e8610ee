#pragma once

#include <stop_token>

#include "wds/io/options.hpp"

namespace wds {

/// The keys that the AWS variables and files lead to, or empty ones if they name none. A source that is named
/// but fails is an error. Call it for each request, so that renewed keys take effect.
S3Keys standard_aws_keys(const IoOptions& options, const std::stop_token& stop);

}  // namespace wds
