#include "codec/zip.hpp"

#include "codec/formats.hpp"
#include "format/tar/archive_writer.hpp"
#include "format/tar/decompress.hpp"
#include "wds/core/error.hpp"

namespace wds {
namespace {

struct NoChecksum : std::exception {};

Fields unzip_checking(const Bytes& bytes, const Limits& limits, bool checks_sums) {
  // Zip names are marked as UTF-8, and libarchive gives none that the locale cannot hold.
  const ThreadLocale names(ThreadLocale::utf8());
  const ArchiveReadHandle zip(archive_read_new(), archive_read_free);
  const auto check = [&](la_ssize_t status) {
    if (status < ARCHIVE_OK && archive_message(zip.get()).ends_with(" should be 0x0")) throw NoChecksum();
    if (status < ARCHIVE_OK)
      throw DataError(cat("not a whole zip archive (", archive_message(zip.get()), "); save it again"));
    return static_cast<std::size_t>(status);
  };
  archive_read_support_format_zip_seekable(zip.get());
  if (!checks_sums) archive_read_set_format_option(zip.get(), "zip", "ignorecrc32", "1");
  check(archive_read_open_memory(zip.get(), bytes.data(), bytes.size()));

  Fields files;
  std::uint64_t room = limits.unpacked_bytes;
  archive_entry* entry = nullptr;
  while (check(archive_read_next_header(zip.get(), &entry)) != ARCHIVE_EOF) {
    if (static_cast<std::uint64_t>(archive_entry_size(entry)) > room ||
        files.size() == limits.sample_fields) {
      throw DataError(cat("it unpacks past the limit of ", limits.unpacked_bytes, " bytes or ",
                          limits.sample_fields,
                          " files; raise limits.unpacked_bytes or limits.sample_fields"));
    }
    const char* name = archive_entry_pathname(entry);
    const Bytes content = read_unpacked(
        [&](std::span<std::byte> out) { return check(archive_read_data(zip.get(), out.data(), out.size())); },
        room);
    room -= content.size();
    files.set(name != nullptr ? name : "", content);
  }
  return files;
}

}  // namespace

// `torch.save` can leave the checksums at zero, and libarchive shows them only in its message.
Fields unzip(const Bytes& bytes, const Limits& limits) try {
  return unzip_checking(bytes, limits, true);
} catch (const NoChecksum&) {
  return unzip_checking(bytes, limits, false);
}

Value decode_npz(const Bytes& bytes, const Limits& limits) {
  Fields arrays;
  for (const auto& [name, content] : unzip(bytes, limits)) {
    if (name.ends_with(".npy")) {
      arrays.set(name.substr(0, name.size() - 4), decode_npy(content.bytes(), limits));
    } else {
      arrays.set(name, content);
    }
  }
  return arrays;
}

std::string encode_npz(const Value& value) {
  std::string packed;
  ArchiveWriter zip(ArchiveWriter::Format::zip, "none", [&](std::string_view bytes) { packed += bytes; });
  for (const auto& [name, array] : value.named()) zip.add(name + ".npy", encode_npy(array));
  zip.close();
  return packed;
}

}  // namespace wds
