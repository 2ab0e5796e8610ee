// Rewrites a photo as a JPEG that is quicker to crop.

#include <algorithm>
#include <cmath>

#include "image/codecs/codec.hpp"
#include "image/codecs/jpeg.hpp"
#include "image/codecs/jpeg_encoder.hpp"
#include "image/codecs/libjpeg.hpp"
#include "image/codecs/prepare.hpp"
#include "image/resize/resize.hpp"

namespace wds::image {
namespace {

/// Closer markers cost more bytes, and farther ones leave more blocks to skip.
constexpr unsigned restart_interval = 4;

/// Whether this is the directory of an MPO file, whose further pictures follow the end of the first.
bool lists_more_pictures(const jpeg_marker_struct& marker) {
  return marker.marker == JPEG_APP0 + 2 &&
         std::string_view(reinterpret_cast<const char*>(marker.data), marker.data_length).starts_with("MPF");
}

/// Whether a new file from the coefficients would lose a picture or change a pixel. Decoders smooth a
/// progressive file that stops short of its full precision.
bool must_stay_as_it_is(const jpeg_decompress_struct& info) {
  for (const auto* marker = info.marker_list; marker != nullptr; marker = marker->next) {
    if (lists_more_pictures(*marker)) return true;
  }
  for (int component = 0; info.coef_bits != nullptr && component < info.num_components; ++component) {
    if (std::ranges::any_of(info.coef_bits[component], [](int lacking) { return lacking != 0; })) return true;
  }
  return false;
}

/// Keeps EXIF data, colour profiles and comments. libjpeg writes the JFIF and Adobe markers itself.
void copy_markers(const jpeg_decompress_struct& from, jpeg_compress_struct& to) {
  for (const auto* marker = from.marker_list; marker != nullptr; marker = marker->next) {
    const bool is_profile_of_inks =
        marker->marker == JPEG_APP0 + 2 && from.num_components != to.num_components;
    if (marker->marker != JPEG_APP0 && marker->marker != JPEG_APP0 + 14 && !is_profile_of_inks &&
        !lists_more_pictures(*marker))
      jpeg_write_marker(&to, marker->marker, marker->data, marker->data_length);
  }
}

Bytes with_restart_markers(JpegReader& reader, const Bytes& file) {
  JpegWriter writer;
  jvirt_barray_ptr* coefficients = nullptr;
  reader.errors.run([&] { coefficients = jpeg_read_coefficients(&reader.info); });
  reader.require_all_scans();
  if (must_stay_as_it_is(reader.info)) return file;
  reader.errors.run([&] {
    writer.create(reader.errors);
    jpeg_copy_critical_parameters(&reader.info, &writer.info);
    writer.info.restart_interval = restart_interval;
    writer.info.optimize_coding = TRUE;
    jpeg_write_coefficients(&writer.info, coefficients);
    copy_markers(reader.info, writer.info);
    jpeg_finish_compress(&writer.info);
  });
  return writer.bytes();
}

/// EXIF data that holds nothing else.
void write_orientation(jpeg_compress_struct& to, int orientation) {
  // After the header comes a directory with one entry: its tag, its type, its count and its value.
  const std::array<JOCTET, 32> exif{
      'E', 'x', 'i', 'f', 0,    0, 'M', 'M', 0, 42, 0, 0, 0,
      8,   0,   1,   1,   0x12, 0, 3,   0,   0, 0,  1, 0, static_cast<JOCTET>(orientation)};
  if (orientation != 1) jpeg_write_marker(&to, JPEG_APP0 + 1, exif.data(), exif.size());
}

Bytes encoded_anew(const Pixels& pixels, const PrepareOptions& options, const WriteMarkers& write_markers) {
  return encode_jpeg(pixels, {options.quality.value_or(90), options.restart_markers ? restart_interval : 0,
                              true, write_markers});
}

/// The picture, with no side longer than `max_side`.
Pixels shrunk_to(std::optional<int> max_side, const Pixels& pixels) {
  const int longest = std::max(pixels.width, pixels.height);
  if (!max_side || longest <= *max_side) return pixels;
  const auto taps = [&](int side) {
    const int shrunk = std::max(1, static_cast<int>(std::lround(1.0 * side * *max_side / longest)));
    return make_taps({0, 1.0 * side, 0, side}, shrunk, Interpolation::bicubic, 1);
  };
  const Taps across = taps(pixels.width);
  const Taps down = taps(pixels.height);
  Pixels small(static_cast<int>(across.first.size()), static_cast<int>(down.first.size()), pixels.channels);
  resize(pixels, 0, 0, across, down, RowWriter(array_of(small), {pixels.channels}, {}));
  return small;
}

bool has_clear_pixels(const Pixels& with_alpha) {
  for (const std::uint8_t* pixel = with_alpha.row(0); pixel != with_alpha.row(with_alpha.height);
       pixel += 4) {
    if (pixel[3] != 255) return true;
  }
  return false;
}

bool is_grey(const Pixels& colours) {
  for (const std::uint8_t* pixel = colours.row(0); pixel != colours.row(colours.height); pixel += 3) {
    if (pixel[0] != pixel[1] || pixel[0] != pixel[2]) return false;
  }
  return true;
}

PreparedFile converted_to_jpeg(const Bytes& file, const PrepareOptions& options, const Limits& limits) {
  const Codec& codec = codec_of(file.view());
  const Array picture = codec.decode(file.view(), rgba, limits);
  const Pixels with_alpha = pixels_in(in_format(picture, rgba8));
  const Pixels colours = shrunk_to(options.max_side, with_channels(with_alpha, 3));
  if (std::max(colours.width, colours.height) > JPEG_MAX_DIMENSION)
    throw DataError(
        cat("no side of a JPEG can have over ", JPEG_MAX_DIMENSION, " pixels; shrink the picture too"));
  const int orientation = codec.orientation(file.view());
  return {encoded_anew(with_channels(colours, is_grey(colours) ? 1 : 3), options,
                       [&](jpeg_compress_struct& to) { write_orientation(to, orientation); }),
          has_clear_pixels(with_alpha), picture.dtype() != DType::uint8};
}

}  // namespace

PreparedFile prepare_file(const Bytes& file, const PrepareOptions& options, const Limits& limits) {
  if (options.max_side.value_or(1) < 1 || options.quality.value_or(1) < 1 ||
      options.quality.value_or(1) > 100)
    throw UsageError("a JPEG needs a longest side of 1 or more, and a quality from 1 to 100");
  if (!is_jpeg(file.view()))
    return options.convert ? converted_to_jpeg(file, options, limits) : PreparedFile{file};
  JpegReader reader(file.view(), true);
  const Size size = checked_pixels(reader.info.image_width, reader.info.image_height, limits);
  const bool is_too_large = std::max(size.width, size.height) > options.max_side.value_or(INT32_MAX);
  if (is_too_large || options.quality) {
    Bytes anew =
        encoded_anew(shrunk_to(options.max_side,
                               pixels_in(decode(file, reader.info.num_components == 1 ? l8 : rgb8, limits))),
                     options, [&](jpeg_compress_struct& to) { copy_markers(reader.info, to); });
    if (is_too_large || anew.size() < file.size()) return {anew};
  }
  return {options.restart_markers ? with_restart_markers(reader, file) : file};
}

Bytes prepare_jpeg(const Bytes& file, const PrepareOptions& options, const Limits& limits) {
  return prepare_file(file, options, limits).file;
}

}  // namespace wds::image
