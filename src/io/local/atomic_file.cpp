#include "io/local/atomic_file.hpp"

#include <fcntl.h>
#include <sys/file.h>

#include <atomic>
#include <cerrno>
#include <filesystem>

#include "core/cancel.hpp"
#include "core/errors.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/io/files.hpp"

namespace wds {
namespace {

std::string start_of_hidden_name(const std::string& name) { return cat(".wds-", hex(hash_of(name)), "-"); }

}  // namespace

AtomicFile::AtomicFile(std::filesystem::path path, bool overwrite, mode_t mode)
    : path_(std::move(path)), overwrite_(overwrite) {
  if (!overwrite_ && ::access(path_.c_str(), F_OK) == 0) fail(EEXIST);
  if (std::error_code ignored; std::filesystem::is_other(path_, ignored)) {
    throw UsageError(printable(path_.string()) +
                     " is a device or a named pipe, which a file must not replace; use a 'pipe:' command");
  }
  static std::atomic<unsigned> serial = 0;
  do {
    hidden_ =
        path_.parent_path() / cat(start_of_hidden_name(path_.filename()), ::getpid(), "-", serial++, ".part");
    file_ = Descriptor(::open(hidden_.c_str(), O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, mode));
  } while (!file_ && errno == EEXIST);
  if (!file_) fail(errno);
  ::flock(file_.get(),
          LOCK_EX | LOCK_NB);  // The lock tells this file from one that a killed writer has left.
}

AtomicFile::~AtomicFile() {
  if (!hidden_.empty()) ::unlink(hidden_.c_str());
}

void AtomicFile::write(std::string_view bytes) {
  while (!bytes.empty()) {
    const ssize_t written = ::write(file_.get(), bytes.data(), bytes.size());
    if (written < 0 && errno != EINTR) fail(errno);
    if (written > 0) bytes.remove_prefix(static_cast<std::size_t>(written));
  }
}

void AtomicFile::flush() {
  if (::fsync(file_.get()) != 0) fail(errno);
}

void AtomicFile::commit_as(std::filesystem::path path) {
  path_ = std::move(path);
  commit();
}

void AtomicFile::commit() {
  flush();
  if (!overwrite_) {
    if (::link(hidden_.c_str(), path_.c_str()) == 0) return;
    // File systems without links leave only a check that another writer could overtake.
    if (::access(path_.c_str(), F_OK) == 0) fail(EEXIST);
  }
  if (::rename(hidden_.c_str(), path_.c_str()) != 0) fail(errno);
  hidden_.clear();
}

void AtomicFile::fail(int code) const {
  const std::string failure = printable(path_.string()) + ": cannot write";
  if (code == EEXIST)
    throw NameTaken(cat(failure, ": ", error_text(code), "; choose another name, or ask to overwrite"));
  throw_system_error(failure, code, "check that the folder exists, is writable and has room");
}

void remove_abandoned_parts(const std::filesystem::path& folder, const std::set<std::string>& names) {
  std::set<std::string> starts;
  for (const std::string& name : names) starts.insert(start_of_hidden_name(name));
  const std::size_t start_size = start_of_hidden_name("").size();
  std::error_code ignored;  // A leftover that stays does no harm.
  for (const auto& entry : std::filesystem::directory_iterator(folder.empty() ? "." : folder, ignored)) {
    const std::string name = entry.path().filename();
    if (!name.ends_with(".part") || !starts.contains(name.substr(0, start_size))) continue;
    const Descriptor part(::open(entry.path().c_str(), O_RDONLY | O_CLOEXEC));
    if (::flock(part.get(), LOCK_SH | LOCK_NB) == 0 || errno != EWOULDBLOCK) ::unlink(entry.path().c_str());
  }
}

void write_atomically(const std::filesystem::path& path, std::string_view content) {
  AtomicFile file(path, true);
  file.write(content);
  file.commit();
}

Descriptor lock_exclusively(const std::filesystem::path& path, const std::stop_token& stop) {
  Descriptor file(::open(path.c_str(), O_RDONLY | O_CLOEXEC));
  // A blocking flock could not be interrupted.
  while (::flock(file.get(), LOCK_EX | LOCK_NB) != 0) {
    if (errno != EWOULDBLOCK && errno != EINTR) return {};
    sleep_for(std::chrono::milliseconds(20), stop);
  }
  return file;
}

}  // namespace wds
