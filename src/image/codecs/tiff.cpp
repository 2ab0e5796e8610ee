#include <algorithm>

#include "core/shared_library.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/exif.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

bool is_tiff(std::string_view file) {
  using namespace std::string_view_literals;
  const std::string_view start = file.substr(0, 4);
  return start == "II*\0"sv || start == "MM\0*"sv || start == "II+\0"sv || start == "MM\0+"sv;
}

Size tiff_size(std::string_view file) {
  constexpr std::uint64_t width_tag = 256;
  const std::optional<TiffEntry> width = TiffEntry::find(file, width_tag);
  const std::optional<TiffEntry> height = TiffEntry::find(file, width_tag + 1);
  if (!width || !height) throw DataError("the TIFF image is damaged or truncated; replace it");
  return checked_pixels(width->value, height->value);
}

}  // namespace
}  // namespace wds::image

#ifdef WDS_SONAME_tiff
#include <tiffio.h>

#include <array>
#include <cstdio>
#include <map>
#include <memory>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "image/codecs/tiff_colours.hpp"

namespace wds::image {
namespace {

struct LibTiff {
#ifdef WDS_LINK_TIFF_AND_AVIF
  SharedLibrary library = SharedLibrary::holding(&::TIFFGetVersion);
#else
  SharedLibrary library{WDS_SONAME_tiff,
                        "a TIFF image",
                        {"libtiff>=4.5",
                         {{"debian", "libtiff6", 12},
                          {"ubuntu", "libtiff6", 23},
                          {"fedora", "libtiff"},
                          {"rhel", "libtiff", 10},
                          {"suse", "libtiff6"},
                          {"arch", "libtiff"},
                          {"alpine", "tiff"}}}};
#endif
  WDS_FUNCTION(library, TIFFGetVersion);
  WDS_FUNCTION(library, TIFFOpenOptionsAlloc);
  WDS_FUNCTION(library, TIFFOpenOptionsFree);
  WDS_FUNCTION(library, TIFFOpenOptionsSetErrorHandlerExtR);
  WDS_FUNCTION(library, TIFFOpenOptionsSetWarningHandlerExtR);
  WDS_FUNCTION(library, TIFFClientOpenExt);
  WDS_FUNCTION(library, TIFFClose);
  WDS_FUNCTION(library, TIFFGetFieldDefaulted);
  WDS_FUNCTION(library, TIFFSetField);
  WDS_FUNCTION(library, TIFFIsTiled);
  WDS_FUNCTION(library, TIFFReadDirectory);
  WDS_FUNCTION(library, TIFFReadEncodedStrip);
  WDS_FUNCTION(library, TIFFReadEncodedTile);
  WDS_FUNCTION(library, TIFFReadRGBAImageOriented);
};

const LibTiff& libtiff() {
  static const LibTiff calls;
  return calls;
}

class TiffFile {
 public:
  TiffFile(const LibTiff& calls, std::string_view file)
      : calls_(calls), file_(file), tiff_(nullptr, calls.TIFFClose) {
    const std::unique_ptr<TIFFOpenOptions, void (*)(TIFFOpenOptions*)> options(calls.TIFFOpenOptionsAlloc(),
                                                                               calls.TIFFOpenOptionsFree);
    const auto note = [](TIFF*, void* self, const char*, const char* format, va_list arguments) {
      auto& message = static_cast<TiffFile*>(self)->message_;
      std::vsnprintf(message.data(), message.size(), format, arguments);
      return 1;
    };
    calls.TIFFOpenOptionsSetErrorHandlerExtR(options.get(), note, this);
    calls.TIFFOpenOptionsSetWarningHandlerExtR(
        options.get(), [](TIFF*, void*, const char*, const char*, va_list) { return 1; }, nullptr);
    tiff_.reset(calls.TIFFClientOpenExt(
        "", "rm", this, read, [](thandle_t, void*, tmsize_t) -> tmsize_t { return -1; }, seek,
        [](thandle_t) { return 0; },
        [](thandle_t self) -> toff_t { return static_cast<TiffFile*>(self)->file_.size(); }, nullptr, nullptr,
        options.get()));
    if (!tiff_) refuse();
  }

  Array stored_numbers(const Limits& limits) {
    const auto width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    const auto bands = field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    checked_pixels(width, height, limits);
    if (is_jpeg_in_ycbcr()) {
      calls_.TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
    } else if (field<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR && bands > 1) {
      throw DataError("a TIFF of raw YCbCr has no stored form; decode it as rgb8");
    }
    const DType dtype = element_type();
    checked_size(dtype, {height, width, bands}, limits);
    const Pixels pixels(static_cast<int>(width), static_cast<int>(height),
                        bands * static_cast<int>(size_of(dtype)));

    // A strip is a tile of the whole width. Bands lie either side by side in a tile, or each in tiles of its
    // own.
    const bool is_tiled = calls_.TIFFIsTiled(tiff_.get()) != 0;
    const Tile tile{is_tiled ? field<std::uint32_t>(TIFFTAG_TILEWIDTH) : width,
                    is_tiled ? field<std::uint32_t>(TIFFTAG_TILELENGTH)
                             : std::min(height, field<std::uint32_t>(TIFFTAG_ROWSPERSTRIP)),
                    field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_SEPARATE ? 1U : bands,
                    field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE)};
    checked_pixels(tile.width, tile.height, limits);
    std::vector<std::uint8_t> data(
        checked_size(DType::uint8, {tile.height, static_cast<std::int64_t>(tile.stride())}, limits) +
        2);  // `copy_tile` reads three bytes at a time.
    std::uint32_t number = 0;
    for (std::size_t band = 0; band < bands; band += tile.bands) {
      for (std::size_t y = 0; y < height; y += tile.height) {
        for (std::size_t x = 0; x < width; x += tile.width) {
          const auto size = static_cast<tmsize_t>(
              tile.stride() * (is_tiled ? tile.height : std::min<std::size_t>(tile.height, height - y)));
          if ((is_tiled ? calls_.TIFFReadEncodedTile : calls_.TIFFReadEncodedStrip)(
                  tiff_.get(), number++, data.data(), size) != size)
            refuse();
          copy_tile(tile, data.data(), pixels, x, y, band);
        }
      }
    }
    return array_of(pixels, dtype);
  }

  /// Smaller copies and masks of the first page do not count. Nothing else may be called afterwards.
  bool has_more_pages() {
    while (calls_.TIFFReadDirectory(tiff_.get()) != 0) {
      if ((field<std::uint32_t>(TIFFTAG_SUBFILETYPE) & (FILETYPE_REDUCEDIMAGE | FILETYPE_MASK)) == 0)
        return true;
    }
    return false;
  }

  /// The first page, as `Codec::decode` gives a picture.
  Array picture(const Limits& limits) {
    using Model = TiffColours::Model;
    static const std::map<int, Model> models{
        {PHOTOMETRIC_MINISWHITE, Model::white_is_zero}, {PHOTOMETRIC_MINISBLACK, Model::grey},
        {PHOTOMETRIC_PALETTE, Model::palette},          {PHOTOMETRIC_RGB, Model::true_colour},
        {PHOTOMETRIC_SEPARATED, Model::inks},           {PHOTOMETRIC_CIELAB, Model::lab}};
    const auto kind = field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    // libtiff takes the indices for grey levels if their palette was cut off.
    const std::optional<TiffEntry> declared = TiffEntry::find(file_, TIFFTAG_PHOTOMETRIC);
    if (declared && declared->value == PHOTOMETRIC_PALETTE && kind != PHOTOMETRIC_PALETTE)
      throw DataError("the TIFF image is damaged or truncated (its palette is missing); replace it");
    const bool is_luma = kind == PHOTOMETRIC_YCBCR && field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL) == 1;
    const auto model = models.find(is_luma              ? PHOTOMETRIC_MINISBLACK
                                   : is_jpeg_in_ycbcr() ? PHOTOMETRIC_RGB
                                                        : kind);
    if (model == models.end() || field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_OJPEG)
      return converted_by_libtiff(limits);
    const TiffColours colours{model->second, alpha(), field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE), palette()};
    return colours.picture_of(stored_numbers(limits));
  }

 private:
  struct Tile {
    std::uint32_t width;
    std::uint32_t height;
    std::size_t bands;
    std::size_t bits;

    std::size_t stride() const { return (width * bands * bits + 7) / 8; }
  };

  static tmsize_t read(thandle_t handle, void* out, tmsize_t size) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    const std::size_t got =
        self.file_.copy(static_cast<char*>(out), size, std::min(self.at_, self.file_.size()));
    self.at_ += got;
    return static_cast<tmsize_t>(got);
  }

  static toff_t seek(thandle_t handle, toff_t offset, int whence) {
    TiffFile& self = *static_cast<TiffFile*>(handle);
    self.at_ = offset + (whence == SEEK_SET ? 0 : whence == SEEK_CUR ? self.at_ : self.file_.size());
    return self.at_;
  }

  [[noreturn]] void refuse() const {
    throw DataError(
        cat("the TIFF image is damaged or truncated (", printable(message_.data()), "); replace it"));
  }

  template <class Number>
  Number field(ttag_t tag) const {
    Number number = 0;
    calls_.TIFFGetFieldDefaulted(tiff_.get(), tag, &number);
    return number;
  }

  bool is_jpeg_in_ycbcr() const {
    return field<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR &&
           field<std::uint16_t>(TIFFTAG_COMPRESSION) == COMPRESSION_JPEG &&
           field<std::uint16_t>(TIFFTAG_PLANARCONFIG) == PLANARCONFIG_CONTIG;
  }

  TiffColours::Alpha alpha() const {
    using Alpha = TiffColours::Alpha;
    std::uint16_t count = 0;
    const std::uint16_t* meanings = nullptr;
    calls_.TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_EXTRASAMPLES, &count, &meanings);
    if (count == 0) return Alpha::none;
    // Old programs do not say that a fourth band is alpha.
    const bool is_unmarked = !TiffEntry::find(file_, TIFFTAG_EXTRASAMPLES) && count == 1;
    if (is_unmarked || meanings[0] == EXTRASAMPLE_UNASSALPHA) return Alpha::plain;
    return meanings[0] == EXTRASAMPLE_ASSOCALPHA ? Alpha::premultiplied : Alpha::none;
  }

  Palette palette() const {
    Palette colours{};
    std::array<const std::uint16_t*, 3> levels{};
    const auto bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    if (bits > 8 || calls_.TIFFGetFieldDefaulted(tiff_.get(), TIFFTAG_COLORMAP, levels.data(), &levels[1],
                                                 &levels[2]) == 0)
      return colours;
    for (std::size_t i = 0; i < 1U << bits; ++i) {
      for (std::size_t c = 0; c < 3; ++c) colours[i][c] = levels[c][i] / 256;
    }
    return colours;
  }

  /// For subsampled YCbCr and other rare models. Asked for the file's own orientation, libtiff turns nothing.
  Array converted_by_libtiff(const Limits& limits) {
    const auto width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    const Size size = checked_pixels(width, height, limits);
    if (calls_.TIFFIsTiled(tiff_.get()) != 0)
      checked_pixels(field<std::uint32_t>(TIFFTAG_TILEWIDTH), field<std::uint32_t>(TIFFTAG_TILELENGTH),
                     limits);
    const Pixels pixels(size.width, size.height, 4);
    if (calls_.TIFFReadRGBAImageOriented(tiff_.get(), width, height,
                                         reinterpret_cast<std::uint32_t*>(pixels.row(0)),
                                         field<std::uint16_t>(TIFFTAG_ORIENTATION), 1) == 0)
      refuse();
    return array_of(pixels);
  }

  DType element_type() const {
    static const std::map<int, char> letters{{SAMPLEFORMAT_UINT, 'u'},
                                             {SAMPLEFORMAT_VOID, 'u'},
                                             {SAMPLEFORMAT_INT, 'i'},
                                             {SAMPLEFORMAT_IEEEFP, 'f'}};
    const auto bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto letter = letters.find(field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT));
    if (bits < 16 && bits != 8) return bits < 8 ? DType::uint8 : DType::uint16;
    if (bits % 8 != 0 || letter == letters.end())
      throw DataError(
          cat("a TIFF with complex numbers or ", bits, " bits for each is not supported; convert it"));
    return dtype_from_numpy(cat(letter->second, bits / 8));
  }

  static void copy_tile(const Tile& tile, const std::uint8_t* data, const Pixels& pixels, std::size_t left,
                        std::size_t top, std::size_t band) {
    const std::size_t bytes = (tile.bits + 7) / 8;
    const std::size_t columns = std::min<std::size_t>(tile.width, pixels.width - left);
    const bool has_whole_pixels = tile.bits % 8 == 0 && std::cmp_equal(tile.bands * bytes, pixels.channels);
    for (std::size_t y = top; y < std::min<std::size_t>(top + tile.height, pixels.height);
         ++y, data += tile.stride()) {
      std::uint8_t* out = pixels.row(static_cast<int>(y)) + left * pixels.channels + band * bytes;
      if (has_whole_pixels) std::copy_n(data, columns * pixels.channels, out);
      for (std::size_t x = 0; !has_whole_pixels && x < columns; ++x, out += pixels.channels) {
        if (tile.bits % 8 == 0) std::copy_n(data + x * tile.bands * bytes, tile.bands * bytes, out);
        for (std::size_t own = 0; tile.bits % 8 != 0 && own < tile.bands; ++own) {
          const std::size_t bit = (x * tile.bands + own) * tile.bits;
          const std::uint32_t window = data[bit / 8] << 16U | data[bit / 8 + 1] << 8U | data[bit / 8 + 2];
          const std::uint32_t number = window >> (24 - tile.bits - bit % 8) & ((1U << tile.bits) - 1);
          for (std::size_t byte = 0; byte < bytes; ++byte) out[own * bytes + byte] = number >> (8 * byte);
        }
      }
    }
  }

  const LibTiff& calls_;
  std::string_view file_;
  std::size_t at_ = 0;
  std::array<char, 200> message_{};
  std::unique_ptr<TIFF, void (*)(TIFF*)> tiff_;
};

Array decode_tiff(std::string_view file, const Format& format, const Limits& limits) {
  TiffFile tiff(libtiff(), file);
  if (!format.as_stored) return tiff.picture(limits);
  Array numbers = tiff.stored_numbers(limits);
  if (tiff.has_more_pages())
    throw DataError(
        "the TIFF has several pages; save its bands in one, as tifffile does if it is given a planarconfig");
  return numbers;
}

int tiff_orientation(std::string_view file) {
  const std::optional<TiffEntry> xmp = TiffEntry::find(file, TIFFTAG_XMLPACKET);
  return orientation_in(file, xmp && xmp->value < file.size() ? file.substr(xmp->value, xmp->count) : "");
}

}  // namespace

const Codec tiff_codec{is_tiff, tiff_size, tiff_orientation, decode_tiff};

Reader tiff_reader() {
  const std::string_view line = split(libtiff().TIFFGetVersion(), '\n').at(0);  // "LIBTIFF, Version 4.5.0"
  return {cat("libtiff ", line.substr(line.rfind(' ') + 1)), libtiff().library.path()};
}

}  // namespace wds::image
#else
namespace wds::image {
namespace {

/// OpenCV reads the usual meanings, and turns them upright by itself.
Array decode_tiff(std::string_view file, const Format& format, const Limits& limits) {
  const Size size = tiff_size(file);
  checked_pixels(size.width, size.height, limits);
  if (format.as_stored) tiff_reader();
  return decode_with_opencv(file, "TIFF");
}

}  // namespace

const Codec tiff_codec{is_tiff, tiff_size, always_upright, decode_tiff};

Reader tiff_reader() {
  refuse_format_left_out("a TIFF image", "libtiff 4.5 or later (libtiff-dev on Debian)");
}

}  // namespace wds::image
#endif
