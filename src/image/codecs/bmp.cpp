// The only library that reads all kinds of BMP is OpenCV, which is too large for the Python package.

#include <algorithm>
#include <bit>
#include <cstdlib>

#include "core/stored_numbers.hpp"
#include "core/text.hpp"
#include "image/codecs/codec.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

[[noreturn]] void refuse_cut_bmp() { throw DataError("the BMP image is truncated; replace it"); }

class BmpFile {
 public:
  explicit BmpFile(std::string_view file) : file_(file) {
    const std::uint64_t header = field(14, 4);
    if (file.size() < 14 + std::max<std::uint64_t>(header, 12)) refuse_cut_bmp();
    const bool is_os2 = header == 12;
    const std::int64_t height =
        is_os2 ? static_cast<std::int64_t>(field(20, 2)) : static_cast<std::int32_t>(field(22, 4));
    size = checked_pixels(field(18, is_os2 ? 2 : 4), std::abs(height));
    is_top_down_ = height < 0;
    bits_ = field(is_os2 ? 24 : 28, 2);
    compression_ = is_os2 ? plain : field(30, 4);
    const bool has_masks = compression_ == bit_fields || compression_ == alpha_bit_fields;
    const bool is_known = compression_ == plain  ? bits_ == 24 || (std::has_single_bit(bits_) && bits_ <= 32)
                          : compression_ == rle8 ? bits_ == 8
                          : compression_ == rle4 ? bits_ == 4
                                                 : has_masks && (bits_ == 16 || bits_ == 24 || bits_ == 32);
    if ((!is_os2 && header < 40) || !is_known)
      throw DataError("the BMP image is damaged or of an unsupported kind; replace it, or convert it to PNG");

    if (bits_ == 16) masks_ = {0x7c00, 0x3e0, 0x1f, 0};
    const std::size_t masks = !has_masks || field(54, 8) == 0                    ? 0
                              : header >= 56 || compression_ == alpha_bit_fields ? 4
                                                                                 : 3;
    for (std::size_t c = 0; c < masks; ++c) masks_[c] = field(54 + 4 * c, 4);

    const std::size_t entry_bytes = is_os2 ? 3 : 4;
    const std::uint64_t listed = is_os2 ? 0 : field(46, 4);
    const std::size_t colours = bits_ > 8 ? 0 : listed > 0 ? std::min<std::size_t>(listed, 256) : 1U << bits_;
    for (std::size_t i = 0; i < colours; ++i) {
      for (std::size_t c = 0; c < 3; ++c) palette_[i][c] = field(14 + header + i * entry_bytes + 2 - c, 1);
    }
    // Some programs give no start of the pixels, or that of the palette.
    const std::uint64_t start = field(10, 4);
    const std::size_t tables = colours * entry_bytes + (has_masks && header == 40 ? 4 * masks : 0);
    data_ =
        file.substr(std::min<std::uint64_t>(start > 14 + header ? start : 14 + header + tables, file.size()));
  }

  Pixels decode(bool as_stored) const {
    if (bits_ > 8) return colours();
    const Pixels numbers = compression_ == plain ? indices() : indices_from_runs();
    return as_stored ? numbers : looked_up(numbers, palette_, 3);
  }

  Size size = 0;

 private:
  enum Compression : std::uint64_t { plain, rle8, rle4, bit_fields, alpha_bit_fields = 6 };

  std::uint64_t field(std::uint64_t offset, std::size_t bytes) const {
    return little_endian_at(file_, offset, bytes);
  }

  std::uint8_t* row_in(const Pixels& pixels, int stored_row) const {
    return pixels.row(is_top_down_ ? stored_row : size.height - 1 - stored_row);
  }

  /// Calls `unpack(stored, out)` for each row.
  template <class Unpack>
  Pixels each_row(int channels, const Unpack& unpack) const {
    const std::size_t used = (size.width * bits_ + 7) / 8;
    const std::size_t stride = (used + 3) / 4 * 4;
    if (data_.size() < stride * (size.height - 1) + used) refuse_cut_bmp();
    Pixels pixels(size.width, size.height, channels);
    for (int y = 0; y < size.height; ++y) unpack(data_.substr(y * stride, used), row_in(pixels, y));
    return pixels;
  }

  /// The first of the pixels in a byte has its highest bits.
  std::uint8_t index_in(std::string_view packed, std::size_t number) const {
    const std::size_t bit = number * bits_;
    return static_cast<std::uint8_t>(packed[bit / 8]) >> (8 - bits_ - bit % 8) & ((1U << bits_) - 1);
  }

  Pixels indices() const {
    return each_row(1, [&](std::string_view stored, std::uint8_t* out) {
      for (int x = 0; x < size.width; ++x) out[x] = index_in(stored, x);
    });
  }

  Pixels colours() const {
    const std::size_t channels = masks_[3] != 0 ? 4 : 3;
    const std::size_t bytes = bits_ / 8;
    return each_row(static_cast<int>(channels), [&](std::string_view stored, std::uint8_t* out) {
      for (std::size_t c = 0; c < channels; ++c) {
        const int shift = std::countr_zero(masks_[c] | std::uint64_t{1} << 32U);
        const std::uint64_t brightest = std::max<std::uint64_t>(1, masks_[c] >> shift);
        const bool is_byte = brightest == 255 && shift % 8 == 0 && std::cmp_less(shift, bits_);
        for (std::size_t x = 0; x < static_cast<std::size_t>(size.width); ++x) {
          out[x * channels + c] =
              is_byte ? static_cast<std::uint8_t>(stored[x * bytes + shift / 8])
                      : ((little_endian_at(stored, x * bytes, bytes) & masks_[c]) >> shift) * 255 / brightest;
        }
      }
    });
  }

  /// A run is a count and a byte to repeat. After a count of 0, that byte is a command.
  Pixels indices_from_runs() const {
    enum Command { end_of_row, end_of_picture, jump };
    Pixels pixels(size.width, size.height, 1);
    std::fill_n(pixels.row(0), pixels.bytes.size(), 0);
    std::string_view rest = data_;
    const auto take = [&](std::size_t bytes) {
      if (bytes > rest.size()) refuse_cut_bmp();
      return std::exchange(rest, rest.substr(bytes));
    };
    const std::int64_t width = size.width;
    for (std::int64_t x = 0, y = 0; y < size.height && (y + 1 < size.height || x < width);) {
      const std::string_view pair = take(2);
      const auto count = static_cast<std::uint8_t>(pair[0]);
      const auto second = static_cast<std::uint8_t>(pair[1]);
      std::uint8_t* out = row_in(pixels, static_cast<int>(y));
      if (count > 0) {
        for (std::size_t i = 0; i < count && x < width; ++i)
          out[x++] = index_in(pair.substr(1), i % (8 / bits_));
      } else if (second == end_of_row) {
        x = 0;
        ++y;
      } else if (second == end_of_picture) {
        break;
      } else if (second == jump) {
        const std::string_view steps = take(2);
        x += static_cast<std::uint8_t>(steps[0]);
        y += static_cast<std::uint8_t>(steps[1]);
      } else {
        const std::string_view listed = take((second * bits_ + 15) / 16 * 2);
        for (std::size_t i = 0; i < second && x < width; ++i) out[x++] = index_in(listed, i);
      }
    }
    return pixels;
  }

  std::string_view file_;
  std::string_view data_;
  bool is_top_down_ = false;
  std::size_t bits_ = 0;
  std::uint64_t compression_ = plain;
  std::array<std::uint64_t, 4> masks_{0xff0000, 0xff00, 0xff, 0};
  Palette palette_{};
};

Array decode_bmp(std::string_view file, const Format& format, const Limits& limits) {
  const BmpFile bmp(file);
  checked_pixels(bmp.size.width, bmp.size.height, limits);
  return array_of(bmp.decode(format.as_stored));
}

}  // namespace

const Codec bmp_codec{[](std::string_view file) { return file.starts_with("BM"); },
                      [](std::string_view file) { return BmpFile(file).size; }, always_upright, decode_bmp};

}  // namespace wds::image
