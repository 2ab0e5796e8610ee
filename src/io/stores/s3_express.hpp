#pragma once

#include <string>
#include <string_view>

#include "io/http/http_request.hpp"

/// The directory buckets of S3 Express, which have names such as "data--usw2-az1--x-s3".
namespace wds {

/// Whether it is the name of a directory bucket, or of an access point for one.
bool is_directory_bucket(std::string_view bucket);

/// The zone in a directory bucket's name. Throws `UsageError` if it has none, or one of another region.
std::string zone_of(const std::string& bucket, const std::string& region);

/// `target`, signed with the keys of a session in place of the user's. Those only create the session, at
/// `bucket_url`, and create the next one before it expires.
HttpTarget with_express_sessions(HttpTarget target, const std::string& bucket_url);

}  // namespace wds
