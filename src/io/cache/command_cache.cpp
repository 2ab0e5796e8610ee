#include "io/cache/command_cache.hpp"

#include "core/cancel.hpp"
#include "core/text.hpp"
#include "io/local/pipe.hpp"
#include "io/local/private_files.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

class CachedOutput final : public ByteSource {
 public:
  CachedOutput(CacheEntry entry, std::string name, std::stop_token stop)
      : entry_(std::move(entry)), name_(std::move(name)), stop_(std::move(stop)) {}

  std::size_t read(std::span<std::byte> out) override {
    throw_if_stopped(stop_);
    if (offset_ >= entry_.size) return 0;
    const ssize_t got = ::pread(entry_.file.get(), out.data(), out.size(), static_cast<off_t>(offset_));
    if (got <= 0) {
      throw IoError(cat(name_, ", byte ", offset_,
                        ": its copy in the cache cannot be read; check that disk, or empty the cache"));
    }
    offset_ += static_cast<std::size_t>(got);
    return static_cast<std::size_t>(got);
  }

  void seek(std::uint64_t offset, std::optional<std::uint64_t> /*until*/) override { offset_ = offset; }
  std::optional<std::uint64_t> size() const override { return entry_.size; }

 private:
  CacheEntry entry_;
  std::string name_;
  std::stop_token stop_;
  std::uint64_t offset_ = 0;
};

}  // namespace

template <class Action>
void CopiedOutput::on_copy(Action action) {
  try {
    action();
  } catch (const std::runtime_error& error) {
    copy_.reset();
    cache_.warn_once("command", cat(shown(url_), ": not cached: ", error.what()));
  }
}

CopiedOutput::CopiedOutput(CacheFolder cache, std::string url, std::unique_ptr<ByteSource> output,
                           std::stop_token stop)
    : cache_(std::move(cache)), url_(std::move(url)), output_(std::move(output)), stop_(std::move(stop)) {
  on_copy([&] { copy_.emplace(cache_.prepare_arrival(url_), true, private_file_mode); });
}

std::size_t CopiedOutput::produce(std::span<std::byte> out) {
  const std::size_t got = output_->read(out);
  ended_ = got == 0;
  on_copy([&] {
    if (!copy_) return;
    if (offset() + got > cache_.max_bytes())
      throw CacheFault("it is larger than the cache; raise the cache's size");
    copy_->write({reinterpret_cast<const char*>(out.data()), got});
  });
  return got;
}

void CopiedOutput::keep() {
  if (!copy_ || !ended_) return;
  on_copy([&] { cache_.adopt(url_, offset(), *copy_, stop_); });
  copy_.reset();
}

std::unique_ptr<ByteSource> open_cached_command(CacheFolder cache, const std::string& url,
                                                const IoOptions& options, const std::stop_token& stop) {
  try {
    if (auto entry = secure_mode() ? std::nullopt : cache.find(url); entry && entry->whole)
      return std::make_unique<CachedOutput>(std::move(*entry), shown(url), stop);
  } catch (const CacheFault& fault) {
    cache.warn_once("disk", fault.what());
  }
  return std::make_unique<CopiedOutput>(std::move(cache), url, open_pipe(url, options, stop), stop);
}

}  // namespace wds
