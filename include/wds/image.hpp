#pragma once

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "wds/augment.hpp"
#include "wds/codec/decoder.hpp"
#include "wds/codec/encoder.hpp"

/// Image decoding and cropping. Link `wds::image`. The content of a field decides its format, not its name:
/// JPEG, PNG, GIF, WebP, AVIF, TIFF or BMP, and in a build with OpenCV also JPEG 2000 or PNM. An animation
/// gives its first frame.
namespace wds::image {

/// The form of a decoded image. As a `Decoder`, it applies to every field with an image's extension.
struct Format {
  int channels = 3;             ///< 1 for grey, with shape HW; 3 for RGB; 4 for RGBA.
  bool floating = false;        ///< float32 from 0 to 1 rather than uint8.
  bool channels_first = false;  ///< CHW rather than HWC.
  bool exif_rotation = false;   ///< Whether to turn a picture as its EXIF data says.
  bool as_stored = false;  ///< Keeps the file's own type and channels, in place of the first three settings.

  /// The same format, with EXIF rotation.
  constexpr Format upright() const { return {channels, floating, channels_first, true, as_stored}; }

  /// WebDataset's name, such as "rgb8".
  std::string name() const;

  operator Decoder() const;
};

/// WebDataset's image specs.
inline constexpr Format l8{1}, rgb8{3}, rgba8{4};
inline constexpr Format l{1, true}, rgb{3, true}, rgba{4, true};
inline constexpr Format torchl8{1, false, true}, torchrgb8{3, false, true}, torchrgba8{4, false, true};
inline constexpr Format torchl{1, true, true}, torchrgb{3, true, true}, torchrgba{4, true, true};

/// For pixels that are data: 16 bits and floats stay as they are, a TIFF may have any number of bands, and a
/// palette gives its indices. The shape is HW or HWC. Crops take the nearest pixel, and blend nothing.
inline constexpr Format stored{.as_stored = true};

/// Reads an image's size from its header. With `upright`, it is the size after EXIF rotation.
Size dimensions(const Bytes& bytes, bool upright = false);

/// The format with that name. Python's "pil" specs give the matching uint8 format.
Format format_named(std::string_view name);

/// Decodes one image. Throws `DataError`.
Array decode(const Bytes& bytes, Format format = rgb8, const Limits& limits = {});

/// Each channel's value, from 0 to 1, less its mean and divided by its deviation.
struct Normalization {
  std::array<float, 4> mean{0, 0, 0, 0};
  std::array<float, 4> deviation{1, 1, 1, 1};
};
inline constexpr Normalization imagenet{{0.485F, 0.456F, 0.406F, 0}, {0.229F, 0.224F, 0.225F, 1}};

/// Both are antialiased, as in Pillow.
enum class Interpolation { bilinear, bicubic };

struct ResizeOptions {
  Format format = rgb8;
  /// Applied as the pixels are resized. It needs a float format, such as `torchrgb`.
  std::optional<Normalization> normalize{};
  Interpolation interpolation = Interpolation::bilinear;
  /// Allows two short cuts, which are faster and a little less exact. An ordinary JPEG or a lossy WebP is
  /// resized before its colours are converted. For a random crop, a JPEG of some other kinds may be decoded
  /// at a half, a quarter or an eighth of its size, where that still leaves 1.75 times the output's width and
  /// height.
  bool dct_scaling = true;
  /// Reads a JPEG on below the crop, so that a damaged one fails whatever crop is drawn. Without it, a file
  /// that has its end marker fails only if the damage lies above the crop's lower edge. Where a file has
  /// restart markers at most 16 MCUs apart, it is enough that all of them are there.
  bool check_whole_file = true;

  /// Fields that get the same crop and flip, though their resolution may differ. Masks and depth maps are
  /// decoded as `stored`, and further photos as the field itself is.
  std::vector<std::string> masks{};
  std::vector<std::string> photos{};
  /// Adds the field "<field>.box" of seven floats: the crop's x, y, width and height in the picture, the
  /// picture's own width and height, and 1 if the crop was mirrored or else 0.
  bool box = false;

  /// Applied in this order to the resized picture, at 8 bits, and before it is normalised. The `photos` get
  /// the same operations, and so do all frames of a clip.
  std::vector<augment::Augmentation> augment{};

  /// As `Decoder::into`: the pictures of all matching fields, which may be none, become a list of this name.
  std::string into{};
};

/// The defaults and the distribution are torchvision's.
struct CropOptions {
  std::array<double, 2> scale{0.08, 1};               ///< The crop's share of the area.
  std::array<double, 2> ratio{3.0 / 4.0, 4.0 / 3.0};  ///< Its width over its height.
  double flip = 0.5;                                  ///< The probability of a mirror image.
  ResizeOptions resize{};
};

/// Draws the crop that `random_resized_crop` would take from an image of this size.
Rect random_crop(int width, int height, const CropOptions& options, Random& random);

/// Decodes only the region `crop` of an image, and resizes it.
Array decode_resized(const Bytes& bytes, Rect crop, int width, int height, const ResizeOptions& options = {},
                     const Limits& limits = {});

/// For training: decodes a random crop of `field` (or of the alternatives in "jpg;png"), resized to
/// `size` and perhaps flipped. All fields that it matches, such as "jpg" and "cond.jpg", get the same crop in
/// proportion to their sizes.
Decoder random_resized_crop(std::string_view field, Size size, const CropOptions& options = {});

/// For evaluation: resizes `field` so that its shorter side is `shorter_side`, and takes the central part
/// of `size`. A picture that would then be too narrow or too low is enlarged until it covers `size`.
Decoder resize_center_crop(std::string_view field, int shorter_side, Size size,
                           const ResizeOptions& options = {});

/// For aspect-ratio buckets: chooses the size whose shape is nearest to the picture's, and decodes the
/// largest central part of that shape straight to it. Batch the results with `bucketed(by_shape(field), n)`.
Decoder resize_to_bucket(std::string_view field, std::vector<Size> sizes, const ResizeOptions& options = {});

/// The defaults are those of Qwen2-VL's processor.
struct NativeOptions {
  int multiple = 28;                         ///< Of which both sides are multiples.
  std::optional<std::int64_t> min_pixels{};  ///< By default 56 x 56, or `max_pixels` if that is less.
  std::int64_t max_pixels = std::int64_t{28} * 28 * 1280;
  ResizeOptions resize{.interpolation = Interpolation::bicubic};
};

/// For vision-language models: decodes whole pictures to their `native_size`.
Decoder native(std::string_view field, const NativeOptions& options = {});

/// Rounds both sides to the nearest multiple, and then scales them alike if the pixels are too few or too
/// many. Throws `DataError` for a picture that is more than 200 times as long as it is wide.
Size native_size(Size picture, const NativeOptions& options = {});

/// The sizes that `native` will give the pictures of an undecoded sample, in the order of their list. It
/// reads only their headers.
std::vector<Size> native_sizes(const Sample& sample, std::string_view field,
                               const NativeOptions& options = {});

/// Random crops of one kind, for `multi_crop`.
struct Views {
  std::string field;  ///< The name of the field that they become.
  Size size;
  CropOptions options{};
  std::optional<int> count{};  ///< So many are stacked along a new first dimension. Without it there is one.
};

/// For self-supervised training: decodes `field` once, and takes several random crops of it, each with its
/// own augmentation. Their fields replace it.
Decoder multi_crop(std::string_view field, std::vector<Views> views);

struct PrepareOptions {
  /// Puts in markers at which a crop can start to decode. That changes no pixel.
  bool restart_markers = false;
  /// Shrinks a picture whose longer side is above this, and encodes it with `quality`, or else with 90.
  std::optional<int> max_side{};
  /// From 1 to 100. Other pictures are encoded anew with it too, where that makes their files smaller.
  std::optional<int> quality{};
  /// Turns a picture of any other format into a JPEG, with `quality` or else 90. It has the colours that
  /// `rgb8` gives, and the same orientation. Alpha, further frames and other metadata are lost.
  bool convert = false;
};

/// Rewrites a JPEG so that it is quicker to crop, and keeps its EXIF data and colour profile. Any other file
/// is returned as it is, unless the options say to convert it. Throws `DataError`.
Bytes prepare_jpeg(const Bytes& file, const PrepareOptions& options, const Limits& limits = {});

/// Writes HW, HW1, HW3 and HW4 arrays, uint8 or float from 0 to 1, in the format of the field's extension.
/// A PNG also takes uint16. Values that do not fit are a `UsageError`. Give it to a writer as `{.encoders =
/// image::encoders()}`.
std::vector<Encoder> encoders(int jpeg_quality = 100);

/// HTML that shows each sample's pictures, with its key and its other fields as captions. Pictures may be
/// files, or arrays with their channels first or last. Of a clip it shows the middle frame. Values that are
/// neither uint8 nor from 0 to 1, as after normalising, are stretched to the full range. All text is escaped.
/// A last line mentions the `left_out` further samples.
std::string gallery(const std::vector<Sample>& samples, std::size_t left_out = 0);

}  // namespace wds::image
