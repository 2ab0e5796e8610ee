#pragma once

#include <memory>
#include <stop_token>
#include <string>

#include "core/cancel.hpp"
#include "core/recycler.hpp"
#include "io/byte_sink.hpp"
#include "wds/io/byte_source.hpp"
#include "wds/io/options.hpp"

namespace wds {

class HttpClient;

/// Opens paths and URLs. Copies share their connections, so they and their sources are for one thread at a
/// time.
class Opener {
 public:
  explicit Opener(IoOptions options, std::stop_token stop = {})
      : options_(std::move(options)),
        stop_(stop.stop_possible() ? std::move(stop) : Interruptible::token()) {}

  /// `leaves_gaps` says that the reader may pass over much of the file, which a server then need not send.
  std::unique_ptr<ByteSource> open(const std::string& url, bool leaves_gaps = false);

  /// Opens a file that we have written, local or in S3. No cache and no rewriting applies.
  std::unique_ptr<ByteSource> open_stored(const std::string& url);

  /// Starts to write. Without `overwrite`, an existing file is an error, now and when it is committed.
  std::unique_ptr<ByteSink> create(const std::string& url, bool overwrite);

  /// All of a small file, such as an index, or its first `most` bytes.
  std::string read_whole(const std::string& url, std::optional<std::size_t> most = {});

  /// The same, or nothing if there is no such file.
  std::optional<std::string> read_if_present(const std::string& url, std::optional<std::size_t> most = {});

  /// The URLs in an object store that start with `prefix`. Without `recursive`, subfolders may be left out.
  std::vector<std::string> list(const std::string& prefix, bool recursive);

  /// Whether `url` is on a server, which is worth asking early.
  bool is_on_server(const std::string& url) const;

  /// Uninitialised memory for that many bytes that are about to be read.
  Bytes room_for(std::size_t size);

  const IoOptions& options() const { return options_; }
  const std::stop_token& stop() const { return stop_; }

 private:
  const std::shared_ptr<HttpClient>& http();

  IoOptions options_;
  std::stop_token stop_;
  std::shared_ptr<HttpClient> http_;
  std::shared_ptr<Recycler> recycler_;
};

}  // namespace wds
