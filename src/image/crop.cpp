#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "image/jpeg.hpp"
#include "image/resize.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

/// What to take from an image, once its size is known.
struct View {
  Span across;
  Span down;
  bool mirrored = false;
};

using ChooseView = std::function<View(int width, int height)>;

View view_of(const Rect& crop, bool mirrored) {
  const auto span = [](int start, int length) {
    return Span{static_cast<double>(start), static_cast<double>(length), start, start + length};
  };
  return {span(crop.x, crop.width), span(crop.y, crop.height), mirrored};
}

/// The largest of libjpeg-turbo's vectorised reductions that covers the output with room to spare. They
/// average blocks of pixels, which aliases, and only the resize that follows can smooth that away.
int reduction_for(const View& view, int width, int height) {
  constexpr double spare = 1.75;  // with none, sharp photos fall to 26 dB of Pillow's resize
  const double shrink = std::min(view.across.length / width, view.down.length / height);
  int reduction = 8;
  while (reduction > 1 && shrink < spare * reduction) reduction /= 2;
  return reduction;
}

/// Memory that this thread decodes into, so that it stays in the cache. Larger regions get their own.
const Bytes& scratch_memory() {
  thread_local const Bytes memory = Bytes::allocate(std::size_t{4} << 20U);
  return memory;
}

Array decode_view(const Bytes& bytes, const ChooseView& choose, int width, int height,
                  const ResizeOptions& options, const DecodeContext& context) {
  const Format& format = options.format;
  std::optional<Jpeg> jpeg;
  std::optional<Pixels> pixels;
  if (is_jpeg(bytes.view())) jpeg.emplace(bytes.view(), context.limits);
  if (!jpeg || (format.exif_rotation && jpeg->orientation() != 1))
    pixels = decode_pixels(bytes, format, context.limits);

  const View view = pixels ? choose(pixels->width, pixels->height) : choose(jpeg->width(), jpeg->height());
  const int reduction = !pixels && options.dct_scaling ? reduction_for(view, width, height) : 1;
  Taps across = make_taps(view.across, width, options.interpolation, reduction);
  const Taps down = make_taps(view.down, height, options.interpolation, reduction);
  if (view.mirrored) across.mirror();

  Rect region;
  if (!pixels) {
    region = {across.begin, down.begin, across.end - across.begin, down.end - down.begin};
    pixels = jpeg->decode(region, reduction, format.channels, scratch_memory());
  }
  const RowWriter writer(context.allocate(RowWriter::dtype(format), RowWriter::shape(format, width, height)),
                         format, options.normalize);
  resize(*pixels, region.x, region.y, across, down, writer);
  return writer.array();
}

/// Checks the settings, and returns them as text for the decoder's name.
std::string checked_settings(int width, int height, const ResizeOptions& options) {
  constexpr int largest = 1 << 15;
  if (std::min(width, height) < 1 || std::max(width, height) > largest) {
    throw UsageError(
        cat("an image cannot be resized to ", width, " x ", height, "; give sizes from 1 to ", largest));
  }
  std::string text =
      cat(options.format.name(), options.interpolation == Interpolation::bicubic ? ", bicubic" : "",
          options.dct_scaling ? "" : ", no dct scaling");
  if (!options.normalize) return text;
  const auto& deviation = options.normalize->deviation;
  if (!options.format.floating || std::any_of(deviation.begin(), deviation.begin() + options.format.channels,
                                              [](float d) { return d == 0; })) {
    throw UsageError(
        "normalize needs a float format, such as torchrgb, and a deviation other than 0 for each channel");
  }
  return cat(text, ", mean ", join(options.normalize->mean, " "), ", deviation ", join(deviation, " "));
}

Decoder required_decoder(std::string name, std::string_view field, Decoder::Function function) {
  Decoder made = decoder(field, {});
  made.name = std::move(name);
  made.decode = std::move(function);
  made.required = true;
  return made;
}

/// Python's `round`, which sends a half to the even side.
int round_to_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

}  // namespace

Rect random_crop(int width, int height, const CropOptions& options, Random& random) {
  const auto offset = [&](int room) {
    return static_cast<int>(random.below(static_cast<std::uint64_t>(room) + 1));
  };
  for (int attempt = 0; attempt < 10; ++attempt) {
    const double area = random.uniform(options.scale[0], options.scale[1]) * width * height;
    const double ratio = std::exp(random.uniform(std::log(options.ratio[0]), std::log(options.ratio[1])));
    const int w = round_to_even(std::sqrt(area * ratio));
    const int h = round_to_even(std::sqrt(area / ratio));
    if (w > 0 && w <= width && h > 0 && h <= height) return {offset(width - w), offset(height - h), w, h};
  }
  const int w = std::clamp(round_to_even(height * options.ratio[1]), 1, width);
  const int h = std::clamp(round_to_even(width / options.ratio[0]), 1, height);
  return {(width - w) / 2, (height - h) / 2, w, h};
}

Array decode_resized(const Bytes& bytes, Rect crop, int width, int height, const ResizeOptions& options,
                     const Limits& limits) {
  checked_settings(width, height, options);
  const auto choose = [&](int whole_width, int whole_height) {
    if (std::min(crop.x, crop.y) < 0 || std::min(crop.width, crop.height) < 1 ||
        crop.width > whole_width - crop.x || crop.height > whole_height - crop.y) {
      throw UsageError(cat("the crop does not lie inside the image of ", whole_width, " x ", whole_height,
                           "; correct it"));
    }
    return view_of(crop, false);
  };
  return decode_view(bytes, choose, width, height, options, {.limits = limits});
}

Decoder random_resized_crop(std::string_view field, int size, const CropOptions& options) {
  const auto is_range = [](const std::array<double, 2>& range) {
    return range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1]);
  };
  if (!is_range(options.scale) || !is_range(options.ratio) || !(options.flip >= 0 && options.flip <= 1)) {
    throw UsageError(
        "a crop's scale and ratio must each be {least, most} above 0, and its flip a probability from 0 to "
        "1");
  }
  const std::string name = cat("random_resized_crop(", field, ", ", size, ", scale ",
                               join(options.scale, " "), ", ratio ", join(options.ratio, " "), ", flip ",
                               options.flip, ", ", checked_settings(size, size, options.resize), ")");
  return required_decoder(name, field, [size, options](const Bytes& bytes, DecodeContext& context) {
    const auto choose = [&](int width, int height) {
      const Rect crop = random_crop(width, height, options, context.random);
      return view_of(crop, context.random.chance(options.flip));
    };
    return decode_view(bytes, choose, size, size, options.resize, context);
  });
}

Decoder resize_center_crop(std::string_view field, int shorter_side, int size, const ResizeOptions& options) {
  if (shorter_side < size)
    throw UsageError(cat("a shorter side of ", shorter_side, " cannot hold a crop of ", size,
                         "; give the side first, then the crop"));
  const std::string name = cat("resize_center_crop(", field, ", ", shorter_side, ", ", size, ", ",
                               checked_settings(shorter_side, size, options), ")");
  return required_decoder(
      name, field, [shorter_side, size, options](const Bytes& bytes, DecodeContext& context) {
        const auto choose = [&](int width, int height) {
          // As torchvision rounds the resized size and the crop's place in it.
          const auto span = [&](int length) {
            const double resized =
                std::floor(static_cast<double>(shorter_side) * length / std::min(width, height));
            const double step = length / resized;
            return Span{std::nearbyint((resized - size) / 2) * step, size * step, 0, length};
          };
          return View{span(width), span(height)};
        };
        return decode_view(bytes, choose, size, size, options, context);
      });
}

}  // namespace wds::image
