#include "io/local/spool.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/errors.hpp"
#include "core/text.hpp"

namespace wds {

Record& Record::add(std::uint64_t number) {
  bytes_.append(reinterpret_cast<const char*>(&number), sizeof number);
  return *this;
}

Record& Record::add(std::string_view text) {
  add(text.size());
  bytes_ += text;
  return *this;
}

std::string_view Record::take(std::uint64_t size) {
  if (size > bytes_.size() - taken_) throw DataError("a stored record is cut short; write its file again");
  taken_ += size;
  return std::string_view(bytes_).substr(taken_ - size, size);
}

std::uint64_t Record::take_number() {
  std::uint64_t number = 0;
  std::memcpy(&number, take(sizeof number).data(), sizeof number);
  return number;
}

std::string_view Record::take_text() { return take(take_number()); }

std::uint64_t Spool::append(std::string_view bytes) {
  const std::scoped_lock lock(mutex_);
  const std::uint64_t at = size();
  pending_ += bytes;
  if (pending_.size() > std::size_t{1} << 20U) flush();
  return at;
}

void Spool::flush() {
  if (!file_) {
    if (folder_.empty()) folder_ = environment("TMPDIR").value_or("/tmp");
    std::string name = folder_ + "/.wds-spool-XXXXXX";
    file_ = Descriptor(::mkostemp(name.data(), O_CLOEXEC));
    if (!file_ || ::unlink(name.c_str()) != 0) checked(-1);
  }
  for (std::string_view rest = pending_; !rest.empty();)
    rest.remove_prefix(checked(::write(file_.get(), rest.data(), rest.size())));
  written_ += pending_.size();
  pending_.clear();
}

std::string Spool::read(std::uint64_t at, std::size_t size) const {
  std::string bytes(size, '\0');
  std::size_t filled = 0;
  while (filled < size && at + filled < written_)
    filled += checked(::pread(file_.get(), &bytes[filled], size - filled, static_cast<off_t>(at + filled)));
  if (filled < size) pending_.copy(&bytes[filled], size - filled, at + filled - written_);
  return bytes;
}

std::size_t Spool::checked(ssize_t result) const {
  if (result > 0) return static_cast<std::size_t>(result);
  throw_system_error(printable(folder_) + ": cannot keep temporary data here", errno,
                     "make room, or name another folder, with --temp-dir, temp_folder or else TMPDIR");
}

}  // namespace wds
