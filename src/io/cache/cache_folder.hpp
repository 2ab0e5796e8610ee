#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "io/local/descriptor.hpp"
#include "wds/io/options.hpp"

namespace wds {

class AtomicFile;

/// An open file of the cache, which is not evicted while it is open. It only ever grows, so whatever it holds
/// is the start of the object. docs/formats.md describes its name.
struct CacheEntry {
  std::string key{};          ///< A hash of the URL.
  std::uint64_t version = 0;  ///< A hash of the object's validator.
  std::uint64_t size = 0;     ///< Of the whole object.
  bool whole = false;         ///< All of it is safely on the disk.
  Descriptor file{};

  /// The bytes that it holds so far.
  std::uint64_t filled() const;
  /// Tries to become the one who fills it, until `file` is closed or `release` is called.
  bool claim() const;
  void release() const;
};

/// A cache folder, as all processes share it. Failures of its disk are `CacheFault`s.
class CacheFolder {
 public:
  /// The one that the options or the variables name, if any.
  static std::optional<CacheFolder> of(const CacheOptions& options);

  /// Whichever version of the object is there.
  std::optional<CacheEntry> find(const std::string& url) const;

  /// The entry for this version, new and empty if need be; other versions go. Nothing if no room can be made.
  std::optional<CacheEntry> obtain(const std::string& url, std::uint64_t version, std::uint64_t size,
                                   const std::stop_token& stop) const;

  /// Adds to a claimed entry.
  void append(const CacheEntry& entry, std::string_view bytes) const;
  /// Makes a claimed entry that is full outlast a restart of the machine.
  void seal(const CacheEntry& entry) const;
  void forget(const std::string& url) const;

  /// For an object whose size is known only at its end: a path for the `AtomicFile` that takes it.
  std::filesystem::path prepare_arrival(const std::string& url) const;
  /// Makes room for that file, and makes it the object's entry.
  void adopt(const std::string& url, std::uint64_t size, AtomicFile& file, const std::stop_token& stop) const;

  std::uint64_t max_bytes() const { return max_bytes_; }

  /// Warns, once for each topic in a process.
  void warn_once(const std::string& topic, const std::string& message) const;

 private:
  struct File;

  CacheFolder(std::filesystem::path path, std::uint64_t max_bytes)
      : path_(std::move(path)), max_bytes_(max_bytes) {}
  std::vector<File> files() const;
  bool open(CacheEntry& entry, bool whole) const;
  bool make_room(const CacheEntry& entry) const;
  [[noreturn]] void fail(int code) const;

  std::filesystem::path path_;
  std::uint64_t max_bytes_;
};

class CacheFault : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

}  // namespace wds
