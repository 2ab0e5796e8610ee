#include "image/jpeg/scans.hpp"

#include <algorithm>
#include <numeric>

namespace wds::image::jpeg {
namespace {

unsigned byte_at(std::string_view data, std::size_t at) {
  return at < data.size() ? static_cast<std::uint8_t>(data[at]) : 0;
}

/// Follows the segments between a file's scans.
class ScanReader {
 public:
  explicit ScanReader(const Frame& frame) : frame_(frame), lowest_bits_(frame.components.size()) {
    for (auto& bits : lowest_bits_) bits.fill(not_begun);
  }

  bool read_codes(std::string_view segment) {
    while (!segment.empty()) {
      HuffmanCode code;
      for (std::size_t length = 1; length <= 16; ++length) code.counts[length] = byte_at(segment, length);
      const std::size_t symbols = std::accumulate(code.counts.begin(), code.counts.end(), std::size_t{0});
      const unsigned name = byte_at(segment, 0);
      if ((name & ~0x13U) != 0 || symbols > code.symbols.size() || 17 + symbols > segment.size())
        return false;
      std::ranges::copy(segment.substr(17, symbols), code.symbols.begin());
      codes_[name >> 4U][name & 3U] = code;
      segment.remove_prefix(17 + symbols);
    }
    return true;
  }

  std::optional<Scan> read_header(std::string_view segment) {
    const std::size_t count = byte_at(segment, 0);
    const unsigned bits = byte_at(segment, 2 * count + 3);
    Scan scan{.first = byte_at(segment, 2 * count + 1),
              .last = byte_at(segment, 2 * count + 2),
              .lowest_bit = bits & 15U,
              .refines = bits > 15,
              .restart_interval = restart_interval};
    const bool is_dc = scan.first == 0;
    const bool band_fits = is_dc ? scan.last == 0 : scan.first <= scan.last && scan.last < 64 && count == 1;
    if (count == 0 || segment.size() != 2 * count + 4 || !band_fits || scan.lowest_bit > 13 ||
        (scan.refines && bits >> 4U != scan.lowest_bit + 1))
      return std::nullopt;
    for (std::size_t i = 0, component = 0; i < count; ++i, ++component) {
      while (component < lowest_bits_.size() &&
             frame_.components[component].id != byte_at(segment, 1 + 2 * i))
        ++component;
      const unsigned table = byte_at(segment, 2 + 2 * i) >> (is_dc ? 4U : 0U) & 15U;
      if (component == lowest_bits_.size() || table > 3 || !advance(lowest_bits_[component], scan))
        return std::nullopt;
      const std::optional<HuffmanCode>& code = codes_[is_dc ? 0 : 1][table];
      const bool needs_code = !is_dc || !scan.refines;
      if (needs_code && !code) return std::nullopt;
      scan.members.push_back({component, needs_code && code ? &*code : nullptr});
    }
    return scan;
  }

  bool has_all_bits() const {
    return std::ranges::all_of(lowest_bits_, [](const auto& bits) { return bits == LowestBits{}; });
  }

  std::size_t restart_interval = 0;

 private:
  using LowestBits = std::array<unsigned, 64>;  // Of each coefficient, so far.
  static constexpr unsigned not_begun = 16;

  static bool advance(LowestBits& bits, const Scan& scan) {
    for (unsigned k = scan.first; k <= scan.last; ++k) {
      if (std::exchange(bits[k], scan.lowest_bit) != (scan.refines ? scan.lowest_bit + 1 : not_begun))
        return false;
    }
    return bits[0] != not_begun;
  }

  const Frame& frame_;
  std::vector<LowestBits> lowest_bits_;
  std::array<std::array<std::optional<HuffmanCode>, 4>, 2> codes_{};  // For DC, and for AC.
};

}  // namespace

bool for_each_scan(const Frame& frame, const std::function<bool(const Scan&, const CodedBytes&)>& read) {
  enum Marker {
    huffman_codes = 0xc4,
    start_of_scan = 0xda,
    restarts = 0xdd,
    application = 0xe2,
    comment = 0xfe
  };
  constexpr int most_scans = 100;
  ScanReader reader(frame);
  CodedBytes coded(frame.data.size());
  int scans = 0;
  for (std::string_view rest = frame.data.substr(2); !rest.empty() && !rest.starts_with(end_of_image);) {
    const unsigned marker = byte_at(rest, 1);
    const std::size_t length = byte_at(rest, 2) << 8U | byte_at(rest, 3);
    const bool has_length = marker >= 0xc0 && marker != 0xff && (marker < 0xd0 || marker > 0xd9);
    if (byte_at(rest, 0) != 0xff || !has_length || length < 2 || 2 + length > rest.size()) return false;
    const std::string_view segment = rest.substr(4, length - 2);
    rest.remove_prefix(2 + length);
    if (marker == huffman_codes) {
      if (!reader.read_codes(segment)) return false;
    } else if (marker == restarts && segment.size() == 2) {
      reader.restart_interval = byte_at(segment, 0) << 8U | byte_at(segment, 1);
    } else if (marker == start_of_scan) {
      std::optional<Scan> scan = reader.read_header(segment);
      if (!scan || ++scans > most_scans || !coded.take_scan(rest)) return false;
      if (!read(*scan, coded)) return false;
    } else if (scans > 0 && marker != comment && marker != application) {
      return false;  // libjpeg has checked only the segments before the first scan.
    }
  }
  return reader.has_all_bits();
}

}  // namespace wds::image::jpeg
