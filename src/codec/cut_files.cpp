#include "codec/cut_files.hpp"

#include <algorithm>

#include "core/stored_numbers.hpp"

namespace wds {
namespace {

/// A program that wrote to a pipe could give no true size, and gave a huge one or none.
std::uint64_t announced_size(std::string_view file) {
  const auto unless_huge = [](std::uint64_t size, std::uint64_t huge) { return size < huge ? size : 0; };
  constexpr std::uint64_t huge_32 = 0x7fff0000;
  constexpr std::uint64_t huge_64 = std::uint64_t{1} << 62U;
  if (file.starts_with("RIFF")) return unless_huge(little_endian_at(file, 4, 4), huge_32);
  if (file.starts_with("FORM")) return unless_huge(big_endian_at(file, 4, 4), huge_32);
  if (file.starts_with(".snd"))
    return unless_huge(big_endian_at(file, 4, 4) + big_endian_at(file, 8, 4), huge_32);
  if (file.starts_with("RF64")) return unless_huge(little_endian_at(file, 20, 8), huge_64);
  if (file.starts_with("riff")) return unless_huge(little_endian_at(file, 16, 8), huge_64);
  if (!file.starts_with("\x30\x26\xb2\x75\x8e\x66\xcf\x11")) return 0;
  // The properties of an ASF file, as WMV and WMA are, have no size if it is a broadcast.
  const std::size_t properties = file.find("\xa1\xdc\xab\x8c\x47\xa9\xcf\x11");
  if (properties == std::string_view::npos || (little_endian_at(file, properties + 88, 4) & 1U) != 0)
    return 0;
  return unless_huge(little_endian_at(file, properties + 40, 8), huge_64);
}

/// Its header has 27 bytes, of which the last counts the sizes that follow it.
std::size_t size_of_ogg_page(std::string_view page) {
  constexpr std::size_t header = 27;
  const std::size_t sizes = big_endian_at(page, header - 1, 1);
  std::size_t total = header + sizes;
  for (std::size_t i = 0; i < sizes; ++i) total += big_endian_at(page, header + i, 1);
  return total;
}

/// All packets of MPEG-TS have one size, and start with a G. In M2TS, four bytes come before that.
bool ends_inside_packet(std::string_view file, std::size_t packet, std::size_t start) {
  constexpr std::size_t enough = 5;
  for (std::size_t number = 0; number < enough; ++number) {
    if (big_endian_at(file, start + number * packet, 1) != 'G') return false;
  }
  return file.size() % packet != 0 && big_endian_at(file, file.size() / packet * packet + start, 1) == 'G';
}

}  // namespace

std::vector<std::string_view> ogg_pages(std::string_view file) {
  std::vector<std::string_view> pages;
  while (file.starts_with("OggS"))
    file.remove_prefix(pages.emplace_back(file.substr(0, size_of_ogg_page(file))).size());
  return pages;
}

bool is_cut_short(std::string_view file) {
  const std::vector<std::string_view> pages = ogg_pages(file);
  if (!pages.empty()) return pages.back().size() < size_of_ogg_page(pages.back());
  return announced_size(file) > file.size() || ends_inside_packet(file, 188, 0) ||
         ends_inside_packet(file, 192, 4);
}

}  // namespace wds
