#include "io/cache/cache_folder.hpp"

#include <fcntl.h>
#include <sys/stat.h>

#include <algorithm>
#include <fstream>
#include <mutex>
#include <set>

#include "core/text.hpp"
#include "io/local/atomic_file.hpp"
#include "io/local/private_files.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {

namespace fs = std::filesystem;

struct CacheFolder::File {
  CacheEntry entry;
  fs::path path;
  bool usable;
};

namespace {

constexpr std::string_view ending = ".wds-cache-1";

/// Bytes of an entry that stand for its locks. The kernel releases them when their holder dies.
enum LockedByte { in_use = 0, being_filled = 1 };

bool try_lock(const Descriptor& file, LockedByte byte, short type) {
  struct flock lock {
    .l_type = type, .l_whence = SEEK_SET, .l_start = byte, .l_len = 1, .l_pid = 0
  };
  return ::fcntl(file.get(), F_OFD_SETLK, &lock) == 0;
}

std::string key_of(const std::string& url) { return hex(hash_of(url, 1)) + hex(hash_of(url, 2)); }

/// A file that was being filled when the power failed may hold anything, so its name ties it to one boot.
const std::string& part_of_this_boot() {
  static const std::string part = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return "part" + hex(hash_of(id));
  }();
  return part;
}

std::string name_of(const CacheEntry& entry, bool whole) {
  return cat(entry.key, "-", hex(entry.version), "-", entry.size, "-", whole ? "whole" : part_of_this_boot(),
             ending);
}

/// Even an empty file takes a block.
std::uint64_t room_for(const CacheEntry& entry) { return std::max<std::uint64_t>(entry.size, 4096); }

std::uint64_t size_from_environment() {
  const std::string text(trim(environment("WDS_CACHE_SIZE").value_or("0")));
  double bytes = 0;  // Python's package takes "1e11"
  const auto [end, failure] = std::from_chars(text.data(), text.data() + text.size(), bytes);
  if (failure != std::errc() || end != text.data() + text.size()) {
    throw UsageError(cat("WDS_CACHE_SIZE is ", quote(text), "; give a number of bytes, such as 1e11"));
  }
  return bytes > 0 && bytes < 0x1p63 ? static_cast<std::uint64_t>(bytes) : INT64_MAX;
}

bool remove_unless_in_use(const fs::path& path) {
  const Descriptor file(::open(path.c_str(), O_WRONLY | O_CLOEXEC | O_NOFOLLOW));
  return try_lock(file, in_use, F_WRLCK) && ::unlink(path.c_str()) == 0;
}

}  // namespace

std::uint64_t CacheEntry::filled() const {
  struct stat status {};
  ::fstat(file.get(), &status);
  return static_cast<std::uint64_t>(status.st_size);
}

bool CacheEntry::claim() const { return try_lock(file, being_filled, F_WRLCK); }

void CacheEntry::release() const { try_lock(file, being_filled, F_UNLCK); }

std::optional<CacheFolder> CacheFolder::of(const CacheOptions& options) {
  const std::string folder = options.folder.empty() ? environment("WDS_CACHE").value_or("") : options.folder;
  if (folder.empty()) return std::nullopt;
  return CacheFolder(folder, options.max_bytes ? *options.max_bytes : size_from_environment());
}

std::vector<CacheFolder::File> CacheFolder::files() const {
  std::vector<File> found;
  std::error_code none_yet;
  for (const fs::directory_entry& item : fs::directory_iterator(path_, none_yet)) {
    const std::string name = item.path().filename();
    if (!name.ends_with(ending)) continue;
    const auto parts = split(std::string_view(name).substr(0, name.size() - ending.size()), '-');
    if (parts.size() != 4 || parts[0].size() != 32) continue;
    const auto version = parse_number<std::uint64_t>(parts[1], 16);
    const auto size = parse_number<std::uint64_t>(parts[2]);
    const bool whole = parts[3] == "whole";
    if (version && size)
      found.push_back({{std::string(parts[0]), *version, *size, whole},
                       item.path(),
                       whole || parts[3] == part_of_this_boot()});
  }
  return found;
}

bool CacheFolder::open(CacheEntry& entry, bool whole) const {
  const fs::path path = path_ / name_of(entry, whole);
  entry.whole = whole;
  entry.file =
      Descriptor(::open(path.c_str(), (whole ? O_RDONLY : O_RDWR | O_APPEND) | O_CLOEXEC | O_NOFOLLOW));
  if (!entry.file) return false;
  if (whole ? entry.filled() != entry.size : entry.filled() > entry.size) {  // someone else has changed it
    ::unlink(path.c_str());
    return false;
  }
  if (!try_lock(entry.file, in_use, F_RDLCK)) {
    if (errno != EAGAIN && errno != EACCES) fail(errno);
    return false;  // it is being evicted
  }
  ::futimens(entry.file.get(), nullptr);  // the least recently used go first
  return true;
}

std::optional<CacheEntry> CacheFolder::find(const std::string& url) const {
  const std::string key = key_of(url);
  for (File& file : files()) {
    if (file.entry.key == key && file.usable && (open(file.entry, true) || open(file.entry, false)))
      return std::move(file.entry);
  }
  return std::nullopt;
}

std::optional<CacheEntry> CacheFolder::obtain(const std::string& url, std::uint64_t version,
                                              std::uint64_t size, const std::stop_token& stop) const {
  CacheEntry entry{key_of(url), version, size};
  if (open(entry, true)) return entry;

  create_private_folders(path_);
  const Descriptor lock = lock_exclusively(path_, stop);
  if (open(entry, false) || open(entry, true)) return entry;  // in this order, since sealing takes no lock
  if (!make_room(entry)) return std::nullopt;

  const fs::path path = path_ / name_of(entry, false);
  const Descriptor created(::open(path.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, private_file_mode));
  if (!created) fail(errno);
  if (size > 0 && ::fallocate(created.get(), FALLOC_FL_KEEP_SIZE, 0, static_cast<off_t>(size)) != 0 &&
      errno != EOPNOTSUPP) {
    const int code = errno;
    ::unlink(path.c_str());
    fail(code);
  }
  if (!open(entry, false)) fail(errno);
  return entry;
}

// Every file counts with the size that it will have, so the limit holds while downloads are under way.
bool CacheFolder::make_room(const CacheEntry& entry) const {
  std::vector<File> others = files();
  std::erase_if(others, [&](const File& file) {
    return (file.entry.key == entry.key || !file.usable) && ::unlink(file.path.c_str()) == 0;
  });
  std::uint64_t total = room_for(entry);
  if (total > max_bytes_) return false;
  for (const File& file : others) total += room_for(file.entry);
  if (total <= max_bytes_) return true;

  std::multimap<fs::file_time_type, const File*> by_age;
  std::error_code gone;
  for (const File& file : others) by_age.emplace(fs::last_write_time(file.path, gone), &file);
  for (const auto& [time, file] : by_age) {
    if (remove_unless_in_use(file->path) && (total -= room_for(file->entry)) <= max_bytes_) return true;
  }
  return false;
}

void CacheFolder::append(const CacheEntry& entry, std::string_view bytes) const {
  while (!bytes.empty()) {
    const ssize_t written = ::write(entry.file.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void CacheFolder::seal(const CacheEntry& entry) const {
  if (::fsync(entry.file.get()) != 0) fail(errno);
  // It may have been sealed by another process, or dropped as stale, and its name taken by a new file.
  const fs::path part = path_ / name_of(entry, false);
  struct stat own {};
  struct stat named {};
  if (::fstat(entry.file.get(), &own) != 0 || ::stat(part.c_str(), &named) != 0 || own.st_ino != named.st_ino)
    return;
  ::rename(part.c_str(), (path_ / name_of(entry, true)).c_str());
}

void CacheFolder::forget(const std::string& url) const {
  const std::string key = key_of(url);
  for (const File& file : files()) {
    if (file.entry.key == key) ::unlink(file.path.c_str());
  }
}

fs::path CacheFolder::prepare_arrival(const std::string& url) const {
  // They have a folder of their own, so that what killed processes have left there is known to be ours.
  const fs::path folder = path_ / cat("arriving", ending);
  create_private_folders(folder);
  std::error_code reported_by_the_open;
  const auto abandoned = fs::file_time_type::clock::now() - std::chrono::hours(1);
  for (const fs::directory_entry& item : fs::directory_iterator(folder, reported_by_the_open)) {
    if (item.last_write_time(reported_by_the_open) < abandoned) ::unlink(item.path().c_str());
  }
  return folder / key_of(url);
}

void CacheFolder::adopt(const std::string& url, std::uint64_t size, AtomicFile& file,
                        const std::stop_token& stop) const {
  constexpr std::uint64_t only_version = 1;
  const CacheEntry entry{key_of(url), only_version, size};
  file.flush();
  const Descriptor lock = lock_exclusively(path_, stop);
  if (!make_room(entry)) throw CacheFault("it does not fit beside the files in use; raise the cache's size");
  file.commit_as(path_ / name_of(entry, true));
}

void CacheFolder::warn_once(const std::string& topic, const std::string& message) const {
  static std::mutex mutex;
  static std::set<std::pair<fs::path, std::string>> warned;
  std::unique_lock lock(mutex);
  const bool first = warned.emplace(path_, topic).second;
  lock.unlock();
  if (first) warn(message);
}

void CacheFolder::fail(int code) const {
  throw CacheFault(cat("the cache ", printable(path_.string()), " cannot be written (", error_text(code),
                       "), so data is streamed past it; check its permissions and room"));
}

}  // namespace wds
