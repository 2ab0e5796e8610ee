#pragma once

#include <memory>

#include "io/cache/cache_folder.hpp"
#include "io/local/atomic_file.hpp"

namespace wds {

/// A command's output, which is copied into the cache's folder as it is read.
class CopiedOutput final : public SequentialSource {
 public:
  CopiedOutput(CacheFolder cache, std::string url, std::unique_ptr<ByteSource> output, std::stop_token stop);

  /// Makes the copy an entry of the cache, if the command has ended well. Only the reader can tell a whole
  /// shard from an error page, so nothing is kept without this call.
  void keep();

 private:
  std::size_t produce(std::span<std::byte> out) override;
  template <class Action>
  void on_copy(Action action);

  CacheFolder cache_;
  std::string url_;
  std::unique_ptr<ByteSource> output_;
  std::stop_token stop_;
  std::optional<AtomicFile> copy_;
  bool ended_ = false;
};

/// The cached copy of what a `pipe:` URL gives, or else the command's output.
std::unique_ptr<ByteSource> open_cached_command(CacheFolder cache, const std::string& url,
                                                const IoOptions& options, const std::stop_token& stop);

}  // namespace wds
