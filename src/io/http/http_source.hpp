#pragma once

#include <memory>

#include "io/http/http_request.hpp"
#include "wds/io/byte_source.hpp"

namespace wds {

class HttpClient;

/// What tells one content of an object from another, as far as a server has said.
struct ObjectVersion {
  std::optional<std::uint64_t> size{};
  std::optional<std::string> etag{};
  std::optional<std::string> modified{};
};

/// An object on a web server. A transfer that breaks goes on from its last byte, if the object is unchanged.
/// It is also an error if the object is not the `expected` one. With `leaves_gaps`, large parts that the
/// reader passes over are not asked for.
std::unique_ptr<ByteSource> open_http(std::shared_ptr<HttpClient> client, HttpTarget target,
                                      ObjectVersion expected = {}, bool leaves_gaps = false);

/// Asks which version the server has now.
ObjectVersion current_version(const std::shared_ptr<HttpClient>& client, const HttpTarget& target);

}  // namespace wds
