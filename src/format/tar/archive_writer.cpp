#include "format/tar/archive_writer.hpp"

#include "wds/core/error.hpp"

namespace wds {

std::uint64_t bytes_in_tar(std::uint64_t name_size, std::uint64_t content_size) {
  const auto entry = [](std::uint64_t size) { return 512 + (size + 511) / 512 * 512; };
  return entry(content_size) + (name_size > 100 ? entry(name_size + 1) : 0);
}

std::uint64_t bytes_in_tar(const Sample& sample) {
  std::uint64_t total = 0;
  for (const Field& field : sample.fields)
    total += bytes_in_tar(sample.key.size() + 1 + field.name.size(), field.value.bytes().size());
  return total;
}

ArchiveWriter::ArchiveWriter(Format format, const std::string& compression, Output output)
    : output_(std::move(output)) {
  archive* handle = archive_.get();
  // GNU's form of tar stores names as bytes and has no limit on their length or on sizes.
  archive_write_set_format_by_name(handle, format == Format::tar   ? "gnutar"
                                           : format == Format::zip ? "zip"
                                                                   : "raw");
  if (compression != "none" && archive_write_add_filter_by_name(handle, compression.c_str()) < ARCHIVE_WARN) {
    throw UsageError(
        cat("unknown compression ", quote(compression), "; use none, gzip, zstd, xz, bzip2, lz4 or lzip"));
  }
  if (compression == "gzip") archive_write_set_filter_option(handle, "gzip", "timestamp", nullptr);
  archive_write_set_bytes_per_block(handle, 256 << 10);
  archive_write_set_bytes_in_last_block(handle, 1);
  check(archive_write_open(handle, this, nullptr, on_write, nullptr));
}

void ArchiveWriter::add(const std::string& name, std::string_view content,
                        const MemberAttributes& attributes) {
  const ThreadLocale names(archive_format(archive_.get()) == ARCHIVE_FORMAT_ZIP ? ThreadLocale::utf8()
                                                                                : ThreadLocale::plain());
  const ArchiveEntryHandle entry(archive_entry_new(), archive_entry_free);
  archive_entry_copy_pathname(entry.get(), name.c_str());
  archive_entry_set_mode(entry.get(), AE_IFREG | attributes.mode);
  if (!attributes.user.empty()) archive_entry_copy_uname(entry.get(), attributes.user.c_str());
  if (!attributes.group.empty()) archive_entry_copy_gname(entry.get(), attributes.group.c_str());
  if (attributes.mtime != 0) archive_entry_set_mtime(entry.get(), attributes.mtime, 0);
  archive_entry_set_size(entry.get(), static_cast<la_int64_t>(content.size()));
  check(archive_write_header(archive_.get(), entry.get()));
  constexpr std::size_t most_at_once = std::size_t{1} << 30U;
  for (std::size_t at = 0; at < content.size(); at += most_at_once) {
    check(
        archive_write_data(archive_.get(), content.data() + at, std::min(most_at_once, content.size() - at)));
  }
  check(archive_write_finish_entry(archive_.get()));
}

void ArchiveWriter::close() { check(archive_write_close(archive_.get())); }

// libarchive leaks when a write fails while it closes, so a failure is only noted, and `check` reports it.
la_ssize_t ArchiveWriter::on_write(archive* /*handle*/, void* self, const void* data, std::size_t size) {
  auto& writer = *static_cast<ArchiveWriter*>(self);
  const int status = writer.failure_.guard([&] {
    if (writer.output_) writer.output_({static_cast<const char*>(data), size});
    return ARCHIVE_OK;
  });
  if (status != ARCHIVE_OK) writer.output_ = nullptr;
  return static_cast<la_ssize_t>(size);
}

void ArchiveWriter::check(la_ssize_t status) {
  failure_.rethrow();
  if (status < ARCHIVE_OK) throw IoError("cannot write the archive: " + archive_message(archive_.get()));
}

}  // namespace wds
