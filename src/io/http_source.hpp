#pragma once

#include <memory>
#include <string>

#include "io/byte_source.hpp"
#include "wds/io/options.hpp"

namespace wds {

class HttpClient;

/// An object on a web server. A transfer that breaks goes on from its last byte, if the object is unchanged.
std::unique_ptr<ByteSource> open_http(std::shared_ptr<HttpClient> client, std::string url,
                                      const IoOptions& options);

}  // namespace wds
