#include "io/opener.hpp"

#include <unistd.h>

#include "core/text.hpp"
#include "io/atomic_file.hpp"
#include "io/file_source.hpp"
#include "io/http_source.hpp"
#include "io/http_transfer.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

std::unique_ptr<ByteSource> Opener::open(const std::string& url) {
  if (const auto path = local_path(url)) return open_file(*path, stop_);
  const std::string scheme = scheme_of(url);
  if (scheme != "http" && scheme != "https") {
    throw UsageError(cat("the scheme ", quote(scheme + ":"),
                         " is not supported; use a path, or a file:, http: or https: URL"));
  }
  if (!http_) http_ = std::make_shared<HttpClient>(stop_);
  return open_http(http_, url, options_);
}

std::unique_ptr<ByteSink> Opener::create(const std::string& url, bool overwrite) {
  if (const auto path = local_path(url)) return std::make_unique<AtomicFile>(*path, overwrite);
  throw UsageError(shown(url) + ": shards cannot be written there; use a path");
}

std::string Opener::read_whole(const std::string& url, std::optional<std::size_t> most) {
  const auto source = open(url);
  if (most) {
    std::string head(*most, '\0');
    source->seek(0, most);
    head.resize(source->read_fully(std::as_writable_bytes(std::span(head))));
    return head;
  }
  const std::uint64_t limit = options_.limits.unpacked_bytes;
  std::string content;
  std::string block(std::size_t{64} << 10U, '\0');
  while (const std::size_t got = source->read(std::as_writable_bytes(std::span(block)))) {
    const std::uint64_t size = std::max<std::uint64_t>(source->size().value_or(0), content.size() + got);
    if (size > limit) {
      throw DataError(
          cat(shown(url), ": larger than the limit of ", limit, " bytes; raise limits.unpacked_bytes"));
    }
    content.reserve(size);
    content.append(block, 0, got);
  }
  return content;
}

std::optional<std::string> Opener::read_if_present(const std::string& url, std::optional<std::size_t> most) {
  // Most shards have no sidecar, and an exception for each would be slow.
  if (const auto path = local_path(url); path && ::access(path->c_str(), F_OK) != 0) return std::nullopt;
  try {
    return read_whole(url, most);
  } catch (const NotFoundError&) {
    return std::nullopt;
  }
}

}  // namespace wds
