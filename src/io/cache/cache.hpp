#pragma once

#include "io/cache/cache_folder.hpp"
#include "io/http/http_transfer.hpp"

namespace wds {

/// A remote object, read through the cache. A thread of its own downloads it, unless another process does
/// already, so that a reader who pauses holds up nobody else. `client` serves reads that must pass the cache
/// by.
std::unique_ptr<ByteSource> open_cached(CacheFolder cache, std::shared_ptr<HttpClient> client,
                                        HttpTarget target);

/// What `ask` returns, such as a listing, or what it last returned if the server is down.
std::string cached_answer(const CacheFolder& cache, const HttpClient& client, const std::string& key,
                          const std::function<std::string(HttpClient&)>& ask);

}  // namespace wds
