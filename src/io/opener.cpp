#include "io/opener.hpp"

#include <unistd.h>

#include "core/text.hpp"
#include "io/cache/cache.hpp"
#include "io/cache/command_cache.hpp"
#include "io/http/http_source.hpp"
#include "io/local/atomic_file.hpp"
#include "io/local/file_source.hpp"
#include "io/local/pipe.hpp"
#include "io/local/rewrite.hpp"
#include "io/stores/s3_upload.hpp"
#include "io/stores/stores.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {

const std::shared_ptr<HttpClient>& Opener::http() {
  if (!http_) http_ = std::make_shared<HttpClient>(options_, stop_);
  return http_;
}

std::unique_ptr<ByteSource> Opener::open(const std::string& url, bool leaves_gaps) {
  const std::string actual = rewritten(url);
  const std::string scheme = scheme_of(actual);
  if (const auto own = options_.schemes.find(scheme); own != options_.schemes.end()) {
    if (auto source = own->second(actual, stop_)) return source;
    throw NotFoundError(shown(actual) + ": its scheme has no such object; check the name");
  }
  if (const auto path = local_path(actual)) return open_file(*path, stop_);
  if (actual == "-") return open_standard_input(stop_);
  if (scheme == "pipe") {
    const bool is_cached = options_.cache.commands || environment("WDS_CACHE_COMMANDS") == "1";
    if (auto cache = is_cached ? CacheFolder::of(options_.cache) : std::nullopt)
      return open_cached_command(std::move(*cache), actual, options_, stop_);
    return open_pipe(actual, options_, stop_);
  }

  std::optional<HttpTarget> target = target_of(actual, options_);
  if (!target) {
    throw UsageError(cat("the scheme ", quote(scheme + ":"),
                         " is not supported; use a path, file:, http:, https:, s3:, gs:, hf: or pipe:, or "
                         "add it to the 'schemes' of IoOptions"));
  }
  if (auto cache = CacheFolder::of(options_.cache))
    return open_cached(std::move(*cache), http(), std::move(*target));
  return open_http(http(), std::move(*target), {}, leaves_gaps);
}

std::unique_ptr<ByteSource> Opener::open_stored(const std::string& url) {
  const auto path = local_path(url);
  return path ? open_file(*path, stop_) : open_http(http(), s3_target(StoreUrl(url), options_.s3));
}

Bytes Opener::room_for(std::size_t size) {
  // Small blocks are quick anyway, and huge ones are too costly to keep.
  constexpr std::size_t smallest = std::size_t{16} << 10U;
  constexpr std::size_t largest = std::size_t{8} << 20U;
  if (size < smallest || size > largest) return Bytes::allocate(size);
  if (!recycler_) recycler_ = Recycler::shared();
  return recycler_->take(size);
}

bool Opener::is_on_server(const std::string& url) const {
  const std::string actual = rewritten(url);
  return is_web(actual) || is_in_store(actual) || options_.schemes.contains(scheme_of(actual));
}

std::vector<std::string> Opener::list(const std::string& prefix, bool recursive) {
  const auto cache = CacheFolder::of(options_.cache);
  if (!cache) return list_objects(*http(), prefix, recursive);
  const std::string key = cat(recursive ? "tree " : "list ", target_of(prefix, options_).value().identity());
  const std::string joined = cached_answer(*cache, *http(), key, [&](HttpClient& client) {
    return join(list_objects(client, prefix, recursive), std::string(1, '\0'));
  });
  const auto urls = split(joined, '\0');
  return {urls.begin(), joined.empty() ? urls.begin() : urls.end()};
}

std::unique_ptr<ByteSink> Opener::create(const std::string& url, bool overwrite) {
  if (const auto path = local_path(url)) return std::make_unique<AtomicFile>(*path, overwrite);
  if (scheme_of(url) == "pipe") return create_pipe(url, options_);
  if (scheme_of(url) == "s3") return create_s3(url, overwrite, options_);
  throw UsageError(shown(url) + ": shards cannot be written there; use a path, s3:// or a pipe: command");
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
  const std::string actual = rewritten(url);
  if (const auto path = local_path(actual); path && ::access(path->c_str(), F_OK) != 0) return std::nullopt;
  if (scheme_of(actual) == "pipe") return std::nullopt;  // a command cannot say that a file is missing
  try {
    return read_whole(url, most);
  } catch (const NotFoundError&) {
    return std::nullopt;
  }
}

}  // namespace wds
