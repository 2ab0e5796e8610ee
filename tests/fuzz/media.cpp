#include "fuzz/media.hpp"

#include <webp/decode.h>

#include <cstdlib>

#include "audio/framing.hpp"
#include "codec/cut_files.hpp"
#include "core/stored_numbers.hpp"
#include "image/codecs/codec.hpp"
#include "image/codecs/webp.hpp"
#include "image/jpeg_reference.hpp"
#include "image/png_reference.hpp"

namespace test {
namespace {

using namespace wds;

void require(bool holds) {
  if (!holds) std::abort();
}

/// Every way to read a picture, which must also agree on its size.
void read_picture(const Bytes& bytes, const Limits& limits) {
  const image::Size size = image::dimensions(bytes, true);
  Sample sample{.fields = {{"jpg", bytes}}};
  decode(sample, {image::random_resized_crop("jpg", 19)}, {Random(bytes.size()), limits});
  for (const image::Format& format : {image::rgba8, image::rgb, image::stored}) {
    const Shape shape = image::decode(bytes, format.upright(), limits).shape();
    // Of a tag that a TIFF has twice or in a wrong type, libtiff may take another value than we do.
    require(image::tiff_codec.recognises(bytes.view()) ||
            (shape[0] == size.height && shape[1] == size.width));
  }
}

void read_any_picture(const Bytes& bytes, const Limits& limits) {
  image::dimensions(bytes, true);
  if (!image::other_codec.recognises(bytes.view()))
    read_picture(bytes, limits);  // Those are OpenCV's to decode.
}

void read_tiff(const Bytes& bytes, const Limits& limits) {
  if (image::tiff_codec.recognises(bytes.view())) read_picture(bytes, limits);
}

void read_jpeg(const Bytes& bytes, const Limits& limits) {
  Random random(bytes.size());
  if (!image::is_jpeg(bytes.view())) return;
  require(compare_with_libjpeg(bytes.view(), limits, random) != Agreement::wrong);
  Sample sample{.fields = {{"jpg", bytes}}};
  decode(sample, {image::random_resized_crop("jpg", 19)}, {random, limits});
}

/// Checksums would reject nearly every mutation. So the input gets right ones, and also serves as rows.
void read_png(const Bytes& bytes, const Limits& limits) {
  Random random(bytes.size());
  if (!bytes.view().starts_with(image::png_signature)) return;
  const int channels = 1 + static_cast<int>(bytes.size() % 4);
  const int width = 1 + static_cast<int>(random.below(40));
  const std::size_t stride = 1 + static_cast<std::size_t>(width) * channels;
  std::string rows(bytes.view().substr(0, bytes.size() / stride * stride));
  for (std::size_t at = 0; at < rows.size(); at += stride)
    rows[at] = static_cast<char>(static_cast<std::uint8_t>(rows[at]) % 5);
  const image::Size size(width, static_cast<int>(rows.size() / stride));
  require(rows.empty() || agrees_with_libpng(png_of_rows(size, channels, rows, 1 + random.below(300)), limits,
                                             random) == std::optional(true));

  std::string file(image::png_signature);
  std::string_view rest = bytes.view().substr(file.size());
  while (const auto chunk = image::PngChunk::take(rest)) file += png_chunk(chunk->name, chunk->data);
  image::png_codec.orientation(file);
  require(agrees_with_libpng(file, limits, random) != std::optional(false));
  read_picture(Bytes::copy_of(file), limits);
}

/// A region must have the pixels of libwebp's simplest call.
void read_webp(const Bytes& bytes, const Limits& limits) {
  if (!image::webp_codec.recognises(bytes.view())) return;
  read_picture(bytes, limits);
  const auto still = image::StillWebP::of(bytes.view());
  if (!still) return;
  const image::Pixels theirs(still->size().width, still->size().height, 3);
  require(WebPDecodeRGBInto(reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size(), theirs.row(0),
                            theirs.bytes.size(), static_cast<int>(theirs.stride())) != nullptr);
  Random random(bytes.size());
  const image::Rect crop = image::random_crop(theirs.width, theirs.height, {.scale = {0.001, 1}}, random);
  const Array ours =
      image::decode_resized(bytes, crop, crop.width, crop.height, {.dct_scaling = false}, limits);
  for (int y = 0; y < crop.height; ++y) {
    const std::span<std::uint8_t> row = ours.row(y).values<std::uint8_t>();
    require(std::equal(row.begin(), row.end(), theirs.row(crop.y + y) + std::ptrdiff_t{3} * crop.x));
  }
}

/// OpenCV is the reference where it follows the format: it takes masks, run lengths and the pixels' start
/// more loosely. The Python tests hold those against Pillow.
void read_bmp(const Bytes& bytes, const Limits& limits) {
  const std::string_view file = bytes.view();
  if (!image::bmp_codec.recognises(file)) return;
  read_picture(bytes, limits);
  const std::uint64_t header = little_endian_at(file, 14, 4);
  if (header < 40 || little_endian_at(file, 30, 4) != 0 || little_endian_at(file, 28, 2) == 16 ||
      little_endian_at(file, 10, 4) <= 14 + header)
    return;
  const Array theirs = image::in_format(image::decode_with_opencv(file, "BMP"), image::rgb8);
  require(image::decode(bytes).bytes().view() == theirs.bytes().view());
}

/// The sound itself is libsndfile's to decode.
void read_sound_framing(const Bytes& bytes, const Limits& /*limits*/) {
  const std::string_view file = audio::without_leading_tags(bytes.view());
  is_cut_short(file);
  audio::chained_ogg_files(audio::without_trailing_tags(file));
  const std::optional<std::string> mended = audio::with_lengths_filled_in(file);
  require(!mended ||
          (mended->size() <= file.size() && number_at(*mended, 4, 4, file[0] == 'F') == mended->size() - 8));
}

}  // namespace

std::map<std::string, void (*)(const Bytes&, const Limits&)> media_targets() {
  return {{"image", read_any_picture},  {"jpeg", read_jpeg}, {"png", read_png},
          {"webp", read_webp},          {"bmp", read_bmp},   {"tiff", read_tiff},
          {"sound", read_sound_framing}};
}

}  // namespace test
