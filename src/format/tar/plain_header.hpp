#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

// Nearly all members of real shards have the simplest kind of header, and libarchive spends more time on one
// than all the rest of a small sample takes. These functions recognise that kind, and leave every other, and
// all damage, to libarchive.
namespace wds {

constexpr std::size_t tar_record = 512;

struct PlainHeader {
  enum class Kind { file, folder, extension };
  Kind kind;
  std::string_view name;
  std::uint64_t size;
};

/// What `record` says, if it is a sound ustar or GNU header of a file with a short name, of a folder, or of a
/// pax extension that fits in one record.
std::optional<PlainHeader> parse_plain_header(std::string_view record);

/// Whether a pax extension holds nothing but times, as those that Python writes for each member do.
bool holds_only_times(std::string_view extension);

}  // namespace wds
