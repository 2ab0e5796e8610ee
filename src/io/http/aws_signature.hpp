#pragma once

#include <chrono>

#include "io/http/http_request.hpp"

namespace wds {

/// Adds the headers of AWS's Signature Version 4 for S3, by the request's `aws_keys` and `region`. Its path
/// and query must be escaped already. libcurl can sign too, but 8.14 to 8.18 get a "+" in a query wrong.
void sign_for_s3(HttpRequest& request, std::chrono::system_clock::time_point now);

}  // namespace wds
