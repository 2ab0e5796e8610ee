#include "audio/framing.hpp"

#include <algorithm>

#include "codec/cut_files.hpp"
#include "core/stored_numbers.hpp"
#include "wds/core/error.hpp"

namespace wds::audio {
namespace {

/// A chunk of a WAV or AIFF is a name, a length and that many bytes.
bool starts_with_chunk(std::string_view data, bool big_endian) {
  const std::string_view name = data.substr(0, 4);
  return data.size() >= 8 + number_at(data, 4, 4, big_endian) &&
         std::ranges::all_of(name, [](char letter) { return letter >= ' ' && letter <= '~'; });
}

}  // namespace

std::string_view without_leading_tags(std::string_view file) {
  constexpr std::size_t header = 10;
  constexpr unsigned has_footer = 0x10;
  while (file.starts_with("ID3")) {
    std::size_t size = 0;
    for (std::size_t at = 6; at < header; ++at) size = size << 7U | big_endian_at(file, at, 1);
    size += (big_endian_at(file, 5, 1) & has_footer) != 0 ? 2 * header : header;
    if (size >= file.size()) throw DataError("the sound is truncated, or is only a tag; replace it");
    file.remove_prefix(size);
  }
  return file;
}

std::string_view without_trailing_tags(std::string_view file) {
  constexpr std::size_t id3_bytes = 128;
  constexpr std::size_t ape_footer = 32;
  if (file.size() > id3_bytes && file.substr(file.size() - id3_bytes).starts_with("TAG"))
    file.remove_suffix(id3_bytes);
  const std::string_view footer = file.substr(file.size() - std::min(file.size(), ape_footer));
  if (!footer.starts_with("APETAGEX")) return file;
  const bool has_header = little_endian_at(footer, 20, 4) >> 31U != 0;
  const std::size_t size = little_endian_at(footer, 12, 4) + (has_header ? ape_footer : 0);
  return size < file.size() ? file.substr(0, file.size() - size) : file;
}

std::optional<std::string> with_lengths_filled_in(std::string_view file) {
  const bool is_aiff = file.starts_with("FORM");
  // An RF64 is a WAV with wider lengths in a chunk of their own, which a plain WAV may have too.
  const bool is_unset_rf64 = file.starts_with("RF64") && little_endian_at(file, 28, 8) == 0;
  if (!is_aiff && !is_unset_rf64 && !file.starts_with("RIFF")) return std::nullopt;
  // The sound's chunk in an AIFF starts with two numbers of its own.
  const std::size_t empty_length = is_aiff ? 8 : 0;
  std::size_t at = 12;
  for (; at + 8 < file.size() && file.substr(at, 4) != (is_aiff ? "SSND" : "data");)
    at += 8 + (number_at(file, at + 4, 4, is_aiff) + 1) / 2 * 2;
  const std::size_t length = number_at(file, at + 4, 4, is_aiff);
  const std::size_t first_frame = at + 8 + empty_length;
  if (first_frame >= file.size() || file.size() > UINT32_MAX) return std::nullopt;
  // libsndfile itself reads the other usual mark, a length of -1, as "to the end".
  const bool is_unset =
      is_unset_rf64 || (length <= empty_length && !starts_with_chunk(file.substr(first_frame), is_aiff));
  if (!is_unset) return std::nullopt;
  std::string copy(file);
  if (is_unset_rf64) copy.replace(0, 4, "RIFF");
  for (const std::size_t start : {std::size_t{0}, at}) {
    for (std::size_t byte = 0; byte < 4; ++byte)
      copy[start + 4 + (is_aiff ? 3 - byte : byte)] =
          static_cast<char>((copy.size() - start - 8) >> (8 * byte));
  }
  return copy;
}

std::vector<std::string_view> chained_ogg_files(std::string_view file) {
  constexpr unsigned begins_stream = 2;
  std::vector<std::string_view> files{file};
  bool after_data = false;
  for (const std::string_view page : ogg_pages(file)) {
    const bool begins = (big_endian_at(page, 5, 1) & begins_stream) != 0;
    if (begins && after_data) {
      files.back() = {files.back().data(), page.data()};
      files.push_back(file.substr(page.data() - file.data()));
    }
    after_data = !begins;
  }
  return files;
}

}  // namespace wds::audio
