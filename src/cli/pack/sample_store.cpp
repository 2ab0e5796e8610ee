#include "cli/pack/sample_store.hpp"

#include <sys/stat.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "core/errors.hpp"
#include "format/tar/archive_writer.hpp"
#include "io/local/file_source.hpp"
#include "wds/core/limits.hpp"

namespace wds::cli {
namespace {

Bytes content_of(const StoredField& field) {
  if (field.path.empty()) return Bytes::copy_of(field.data);
  const auto file = open_file(field.path, {});
  Bytes data = Bytes::allocate(field.size);
  if (file->size() != field.size || file->read_fully(data.span()) != field.size)
    throw DataError(printable(field.path) +
                    " has changed while it was being packed; run this again with --overwrite");
  return data;
}

}  // namespace

std::optional<StoredField> StoredField::of_file(std::string name, std::string path) {
  struct stat status {};
  if (::stat(path.c_str(), &status) != 0) {
    if (errno == ENOENT || errno == ENOTDIR || errno == ENAMETOOLONG) return std::nullopt;
    throw_system_error(printable(path) + ": cannot open", errno, "check its permissions");
  }
  if (!S_ISREG(status.st_mode)) return std::nullopt;
  const auto size = static_cast<std::uint64_t>(status.st_size);
  if (size > Limits().member_bytes)
    throw DataError(
        cat(printable(path), " is larger than the limit of ", Limits().member_bytes, " bytes; split it"));
  const auto modified =
      static_cast<std::uint64_t>(status.st_mtim.tv_sec * 1'000'000'000 + status.st_mtim.tv_nsec);
  return StoredField{std::move(name), {}, std::move(path), size, modified};
}

void StoredField::add_to(Record& record) const {
  record.add(name).add(data).add(path).add(size).add(modified);
}

StoredField StoredField::taken_from(Record& record) {
  return {std::string(record.take_text()), std::string(record.take_text()), std::string(record.take_text()),
          record.take_number(), record.take_number()};
}

// Each piece starts with the place of the one before it.
void SampleStore::add_piece(Entry& sample, const std::string& key, const std::vector<StoredField>& fields) {
  Record piece;
  piece.add(sample.at).add(sample.stored_size);
  const std::size_t content_start = piece.bytes().size();
  piece.add(key);
  for (const StoredField& field : fields) {
    field.add_to(piece);
    sample.tar_bytes += bytes_in_tar(key.size() + 1 + field.name.size(), field.data.size() + field.size);
  }
  sample.key_hash = hash_of(key);
  sample.content_hash = hash_of(std::string_view(piece.bytes()).substr(content_start), sample.content_hash);
  sample.at = spool_.append(piece.bytes());
  sample.stored_size = piece.bytes().size();
  const std::scoped_lock lock(mutex_);
  for (const StoredField& field : fields) ++totals_.holders[field.name];
}

void SampleStore::add_part(std::size_t number, const std::vector<Entry>& samples) {
  Part part{spool_.append({reinterpret_cast<const char*>(samples.data()), samples.size() * sizeof(Entry)}),
            samples.size()};
  const std::scoped_lock lock(mutex_);
  for (const Entry& sample : samples) {
    part.digest = hash_of(hex(sample.content_hash), part.digest);
    totals_.tar_bytes += sample.tar_bytes;
    totals_.largest = std::max(totals_.largest, sample.tar_bytes);
  }
  parts_.resize(std::max(parts_.size(), number + 1));
  parts_[number] = part;
}

void SampleStore::add(const std::string& key, const std::vector<StoredField>& fields) {
  constexpr std::size_t part_samples = 16'384;
  add_piece(open_part_.emplace_back(), key, fields);
  if (open_part_.size() == part_samples) add_part(parts_.size(), std::exchange(open_part_, {}));
}

void SampleStore::seal() {
  if (!open_part_.empty()) add_part(parts_.size(), std::exchange(open_part_, {}));
  for (Part& part : parts_) {
    part.first = totals_.samples;
    totals_.samples += part.samples;
    totals_.digest = hash_of(hex(part.digest), totals_.digest);
  }
}

SampleStore::Entry SampleStore::entry(std::uint64_t index) const {
  const Part& part = *std::prev(std::ranges::upper_bound(parts_, index, {}, &Part::first));
  Entry entry;
  std::memcpy(&entry, spool_.read(part.at + (index - part.first) * sizeof entry, sizeof entry).data(),
              sizeof entry);
  return entry;
}

Sample SampleStore::sample(std::uint64_t index) const {
  Sample sample;
  for (Entry next = entry(index); next.stored_size > 0;) {
    Record piece(spool_.read(next.at, next.stored_size));
    next.at = piece.take_number();
    next.stored_size = piece.take_number();
    sample.key = piece.take_text();
    while (!piece.is_used_up()) {
      const StoredField field = StoredField::taken_from(piece);
      sample.fields.set(field.name, content_of(field));
    }
  }
  return sample;
}

}  // namespace wds::cli
