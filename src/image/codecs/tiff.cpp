// A TIFF's own numbers, through libtiff. OpenCV reads at most four bands, and looks palettes up.

#include "core/shared_library.hpp"
#include "image/codecs/readers.hpp"
#include "image/pixels.hpp"

#ifdef WDS_SONAME_tiff
#include <tiffio.h>

#include <algorithm>
#include <array>
#include <cstdio>
#include <map>
#include <memory>

#include "codec/formats.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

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

  Array decode(const Limits& limits) {
    const auto width = field<std::uint32_t>(TIFFTAG_IMAGEWIDTH);
    const auto height = field<std::uint32_t>(TIFFTAG_IMAGELENGTH);
    const auto bands = field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    check_size(width, height, limits);
    if (field<std::uint16_t>(TIFFTAG_PHOTOMETRIC) == PHOTOMETRIC_YCBCR) {
      if (field<std::uint16_t>(TIFFTAG_COMPRESSION) != COMPRESSION_JPEG)
        throw DataError("a TIFF of raw YCbCr has no stored form; decode it as rgb8");
      calls_.TIFFSetField(tiff_.get(), TIFFTAG_JPEGCOLORMODE, JPEGCOLORMODE_RGB);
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
    check_size(tile.width, tile.height, limits);
    std::vector<std::uint8_t> data(
        checked_size(DType::uint8, {tile.height, static_cast<std::int64_t>(tile.stride())}, limits));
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

  /// Whether its numbers are grey levels or RGB as they are, perhaps with alpha.
  bool is_plain_picture() const {
    const auto kind = field<std::uint16_t>(TIFFTAG_PHOTOMETRIC);
    const auto bands = field<std::uint16_t>(TIFFTAG_SAMPLESPERPIXEL);
    const bool fits =
        kind == PHOTOMETRIC_MINISBLACK
            ? bands == 1
            : (kind == PHOTOMETRIC_RGB || kind == PHOTOMETRIC_YCBCR) && (bands == 3 || bands == 4);
    return fits && field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE) >= 8 &&
           (element_type() == DType::uint8 || element_type() == DType::uint16);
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

  DType element_type() const {
    static const std::map<int, char> letters{{SAMPLEFORMAT_UINT, 'u'},
                                             {SAMPLEFORMAT_VOID, 'u'},
                                             {SAMPLEFORMAT_INT, 'i'},
                                             {SAMPLEFORMAT_IEEEFP, 'f'}};
    const auto bits = field<std::uint16_t>(TIFFTAG_BITSPERSAMPLE);
    const auto letter = letters.find(field<std::uint16_t>(TIFFTAG_SAMPLEFORMAT));
    if (bits == 1 || bits == 2 || bits == 4) return DType::uint8;
    if (bits % 8 != 0 || letter == letters.end())
      throw DataError(
          cat("a TIFF with complex numbers or ", bits, " bits for each is not supported; convert it"));
    return dtype_from_numpy(cat(letter->second, bits / 8));
  }

  static void copy_tile(const Tile& tile, const std::uint8_t* data, const Pixels& pixels, std::size_t left,
                        std::size_t top, std::size_t band) {
    const std::size_t bytes = (tile.bits + 7) / 8;
    const std::size_t columns = std::min<std::size_t>(tile.width, pixels.width - left);
    for (std::size_t y = top; y < std::min<std::size_t>(top + tile.height, pixels.height);
         ++y, data += tile.stride()) {
      std::uint8_t* out = pixels.row(static_cast<int>(y)) + left * pixels.channels + band * bytes;
      for (std::size_t x = 0; x < columns; ++x, out += pixels.channels) {
        if (tile.bits >= 8) std::copy_n(data + x * tile.bands * bytes, tile.bands * bytes, out);
        for (std::size_t own = 0; tile.bits < 8 && own < tile.bands; ++own) {
          const std::size_t bit = (x * tile.bands + own) * tile.bits;
          out[own] = data[bit / 8] >> (8 - tile.bits - bit % 8) & ((1U << tile.bits) - 1);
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

}  // namespace

Array decode_tiff(std::string_view file, Keep keep, const Limits& limits) {
  TiffFile tiff(libtiff(), file);
  if (keep != Keep::all && !tiff.is_plain_picture())
    throw DataError("the TIFF is no grey or RGB picture of 8 or 16 bits; decode it as stored");
  Array picture = tiff.decode(limits);
  if (keep == Keep::all && tiff.has_more_pages())
    throw DataError(
        "the TIFF has several pages; save its bands in one, as tifffile does if it is given a planarconfig");
  if (keep != Keep::colours || picture.dtype() == DType::uint8) return picture;
  Array narrow(DType::uint8, picture.shape());
  std::ranges::transform(picture.values<std::uint16_t>(), narrow.values<std::uint8_t>().begin(),
                         [](std::uint16_t level) { return static_cast<std::uint8_t>((level + 128) / 257); });
  return narrow;
}

Reader tiff_reader() {
  const std::string_view line = split(libtiff().TIFFGetVersion(), '\n').at(0);  // "LIBTIFF, Version 4.5.0"
  return {cat("libtiff ", line.substr(line.rfind(' ') + 1)), libtiff().library.path()};
}

}  // namespace wds::image
#else
wds::Reader wds::image::tiff_reader() {
  refuse_format_left_out("a TIFF image", "libtiff 4.5 or later (libtiff-dev on Debian)");
}

wds::Array wds::image::decode_tiff(std::string_view /*file*/, Keep /*keep*/, const Limits& /*limits*/) {
  refuse_format_left_out("a TIFF image", "libtiff 4.5 or later (libtiff-dev on Debian)");
}
#endif
