#include "io/cache/cache.hpp"

#include <fcntl.h>

#include <condition_variable>
#include <mutex>
#include <thread>

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "io/http/http_retry.hpp"
#include "io/http/http_source.hpp"

namespace wds {
namespace {

using Clock = std::chrono::steady_clock;

/// Marks an entry that records that there is no such object, as most sidecars are not.
constexpr std::uint64_t absent = 0;
constexpr auto look_again = std::chrono::milliseconds(10);

std::uint64_t id_of(const ObjectVersion& version) {
  return hash_of(version.etag.value_or(version.modified.value_or(""))) | 1U;
}

/// With a copy at hand, a server that is down is not worth the usual patience.
IoOptions impatient(IoOptions options) {
  options.timeout = std::min<std::chrono::duration<double>>(options.timeout, std::chrono::seconds(5));
  options.retries = std::min(options.retries, 2U);
  return options;
}

/// Calls `ask` with a client. If its server is down and the cache has `key`, returns that entry instead.
template <class Ask>
std::optional<CacheEntry> ask_or_recall(const CacheFolder& cache, const std::string& key,
                                        const IoOptions& options, const std::stop_token& stop, Ask ask) {
  try {
    ask(std::make_shared<HttpClient>(impatient(options), stop));
  } catch (const Unreachable& error) {
    if (std::optional<CacheEntry> entry = cache.find(key)) {
      cache.warn_once(
          "down", cat("going on with cached copies, unchecked, since the server is down: ", error.what()));
      return entry;
    }
    ask(std::make_shared<HttpClient>(options, stop));
  }
  return std::nullopt;
}

void store(const CacheFolder& cache, const std::string& key, std::uint64_t version, std::string_view content,
           const std::stop_token& stop) {
  try {
    const auto entry = cache.obtain(key, version, content.size(), stop);
    if (!entry || entry->whole || !entry->claim()) return;
    cache.append(*entry, content.substr(entry->filled()));
    cache.seal(*entry);
  } catch (const CacheFault& fault) {
    cache.warn_once("disk", fault.what());
  }
}

class CachedSource final : public ByteSource {
 public:
  CachedSource(CacheFolder cache, std::shared_ptr<HttpClient> client, HttpTarget target)
      : cache_(std::move(cache)), client_(std::move(client)), target_(std::move(target)) {}

  void prepare() override {
    if (!filler_.joinable())
      filler_ = std::jthread([this](const std::stop_token& stop) { run_filler(stop); });
  }

  std::size_t read(std::span<std::byte> out) override {
    throw_if_stopped(client_->stop());
    if (!direct_ && offset_ >= filled_) await_bytes();
    if (direct_) return direct_->read(out);
    if (offset_ >= filled_) return 0;
    const ssize_t got = ::pread(entry_->file.get(), out.data(), out.size(), static_cast<off_t>(offset_));
    if (got <= 0)
      throw IoError(cat(target_.name, ", byte ", offset_,
                        ": its copy in the cache cannot be read; check that disk, or empty the cache"));
    offset_ += static_cast<std::size_t>(got);
    return static_cast<std::size_t>(got);
  }

  void seek(std::uint64_t offset, std::optional<std::uint64_t> until) override {
    if (direct_) direct_->seek(offset, until);
    offset_ = offset;
    until_ = until;
  }

  std::optional<std::uint64_t> size() const override { return direct_ ? direct_->size() : size_; }

 private:
  /// Returns once the entry reaches past `offset_` or is full, or else `direct_` is open.
  void await_bytes() {
    prepare();
    std::unique_lock lock(mutex_);
    grown_.wait(lock, client_->stop(), [&] {
      if (entry_) {
        size_ = entry_->size;
        filled_ = entry_->filled();
      }
      return filled_ > offset_ || filled_ == size_ || filler_done_;
    });
    throw_if_stopped(client_->stop());
    if (filled_ > offset_ || filled_ == size_) return;
    if (failure_) std::rethrow_exception(failure_);
    direct_ = open_http(client_, target_, version_);
    direct_->seek(offset_, until_);
  }

  void run_filler(const std::stop_token& stop) noexcept {
    std::exception_ptr failure;
    try {
      if (attach(stop) && !entry_->whole) fill(stop);
    } catch (const CacheFault& fault) {
      cache_.warn_once("disk", fault.what());
    } catch (...) {
      failure = std::current_exception();
    }
    if (entry_) entry_->release();
    publish([&] {
      failure_ = failure;
      filler_done_ = true;
    });
  }

  /// Finds or makes the entry for the server's current version. False if the object cannot be cached.
  bool attach(const std::stop_token& stop) {
    std::optional<CacheEntry> entry;
    try {
      entry = ask_or_recall(
          cache_, target_.identity(), client_->options(), stop,
          [&](const std::shared_ptr<HttpClient>& client) { version_ = current_version(client, target_); });
    } catch (const NotFoundError&) {
      store(cache_, target_.identity(), absent, "", stop);
      throw;
    }
    if (entry && entry->version == absent)
      throw NotFoundError(target_.name + ": not found when the server last answered; check the URL");
    if (!entry && version_.size && (version_.etag || version_.modified)) {
      entry = cache_.obtain(target_.identity(), id_of(version_), *version_.size, stop);
      if (!entry)
        cache_.warn_once("room", target_.name +
                                     ": does not fit in the cache beside the files in use, so it is streamed "
                                     "past it; raise the cache's size");
    } else if (!entry) {
      cache_.forget(target_.identity());
      cache_.warn_once(
          "validator",
          target_.name +
              ": not cached, since the server gives no size, or no ETag or date to tell a stale copy by");
    }
    publish([&] { entry_ = std::move(entry); });
    return entry_.has_value();
  }

  void fill(const std::stop_token& stop) {
    std::uint64_t seen = entry_->filled();
    for (Clock::time_point last_growth = Clock::now(); !entry_->claim(); sleep_for(look_again, stop)) {
      if (std::exchange(seen, entry_->filled()) != entry_->filled()) {
        last_growth = Clock::now();
        publish([] {});
      }
      if (seen == entry_->size) return;
      if (Clock::now() - last_growth > client_->options().timeout)
        return require_same_version(stop);  // its process may be suspended
    }
    if (entry_->filled() < entry_->size) download(stop);
    cache_.seal(*entry_);
  }

  /// An entry that was taken unchecked can be continued only once the server confirms it.
  void require_same_version(const std::stop_token& stop) {
    if (version_.size) return;
    version_ = current_version(std::make_shared<HttpClient>(client_->options(), stop), target_);
    if (id_of(version_) != entry_->version || version_.size != entry_->size) {
      cache_.forget(target_.identity());
      throw IoError(target_.name +
                    ": the object changed on the server while it was being read; restart once it is stable");
    }
  }

  void download(const std::stop_token& stop) {
    constexpr std::uint64_t flush_every = std::uint64_t{16} << 20U;
    require_same_version(stop);
    const auto source = open_http(std::make_shared<HttpClient>(client_->options(), stop), target_, version_);
    std::uint64_t at = entry_->filled();
    source->seek(at, std::nullopt);
    std::string block(std::size_t{256} << 10U, '\0');
    while (at < entry_->size) {
      const std::size_t got =
          source->read(std::as_writable_bytes(std::span(block))
                           .first(std::min<std::uint64_t>(block.size(), entry_->size - at)));
      if (got == 0)
        throw IoError(cat(target_.name, ", byte ", at, ": the body ended early; check the server"));
      cache_.append(*entry_, std::string_view(block).substr(0, got));
      publish([] {});
      // Otherwise sealing, which closing this source waits for, would have the whole file to write.
      if (at / flush_every != (at + got) / flush_every)
        ::sync_file_range(entry_->file.get(), 0, 0, SYNC_FILE_RANGE_WRITE);
      at += got;
    }
  }

  template <class Change>
  void publish(Change change) {
    const std::scoped_lock lock(mutex_);
    change();
    grown_.notify_one();
  }

  CacheFolder cache_;
  std::shared_ptr<HttpClient> client_;
  HttpTarget target_;

  // The reader's.
  std::uint64_t offset_ = 0;
  std::optional<std::uint64_t> until_;
  std::optional<std::uint64_t> size_;
  std::uint64_t filled_ = 0;
  std::unique_ptr<ByteSource> direct_;

  // The filler's, until it publishes them.
  std::mutex mutex_;
  std::condition_variable_any grown_;
  ObjectVersion version_;
  std::optional<CacheEntry> entry_;
  std::exception_ptr failure_;
  bool filler_done_ = false;
  std::jthread filler_;
};

}  // namespace

std::unique_ptr<ByteSource> open_cached(CacheFolder cache, std::shared_ptr<HttpClient> client,
                                        HttpTarget target) {
  return std::make_unique<CachedSource>(std::move(cache), std::move(client), std::move(target));
}

std::string cached_answer(const CacheFolder& cache, const HttpClient& client, const std::string& key,
                          const std::function<std::string(HttpClient&)>& ask) {
  std::string answer;
  const auto entry = ask_or_recall(cache, key, client.options(), client.stop(),
                                   [&](const std::shared_ptr<HttpClient>& own) { answer = ask(*own); });
  if (!entry) {
    store(cache, key, hash_of(answer) | 1U, answer, client.stop());
    return answer;
  }
  answer.resize(entry->size);
  if (::pread(entry->file.get(), answer.data(), answer.size(), 0) == static_cast<ssize_t>(answer.size()))
    return answer;
  HttpClient patient(client.options(), client.stop());
  return ask(patient);
}

}  // namespace wds
