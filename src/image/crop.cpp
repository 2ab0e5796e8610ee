#include <algorithm>
#include <cmath>

#include "core/errors.hpp"
#include "core/field_names.hpp"
#include "core/text.hpp"
#include "image/augment/operations.hpp"
#include "image/decode_views.hpp"
#include "wds/core/error.hpp"

namespace wds::image {
namespace {

using ChooseView = std::function<View(Size picture)>;

View view_of(const Rect& crop, Size size, bool mirrored) {
  const auto span = [](int start, int length) {
    return Span{static_cast<double>(start), static_cast<double>(length), start, start + length};
  };
  return {span(crop.x, crop.width), span(crop.y, crop.height), size, mirrored, true};
}

void refuse_turned(Size picture, Size other) {
  if (other.width == other.height ||
      std::int64_t{other.width} * picture.width != std::int64_t{other.height} * picture.height)
    return;
  throw DataError(cat("it is ", other.width, " x ", other.height, " and the photo is ", picture.width, " x ",
                      picture.height,
                      ", so one of them is turned; an upright format turns each by its own EXIF data, so "
                      "choose or drop that until they agree"));
}

Array decode_view(const Bytes& bytes, const ChooseView& choose, const ResizeOptions& options,
                  const DecodeContext& context) {
  const Format& format = options.format;
  if (format.as_stored) {
    const Array picture = decode_whole(bytes, format, context.limits);
    return pick_view(picture, choose(size_of_picture(picture)), context.allocate);
  }
  std::optional<Array> target;
  decode_views(bytes, options, context.limits, [&](Size picture) {
    const View view = choose(picture);
    target = context.allocate(RowWriter::dtype(format),
                              RowWriter::shape(format, view.size.width, view.size.height));
    return std::vector<Output>{{view, &options, *target}};
  });
  return target.value();
}

/// Gives the fields that `names` lists the same crop as the picture has had.
void crop_others(const std::vector<std::string>& names, const ChooseView& choose,
                 const ResizeOptions& options, DecodeContext& context) {
  for (const std::string& name : names) {
    const Field* field = context.sample != nullptr ? find_alternative(*context.sample, name) : nullptr;
    if (field == nullptr || field->value.kind() != Value::Kind::bytes) {
      throw DataError(cat("there is no undecoded field ", quote(name),
                          " to crop along with it; name one of: ",
                          context.sample != nullptr ? printable(join(context.sample->names())) : ""));
    }
    try {
      context.further.set(field->name, decode_view(field->value.bytes(), choose, options, context));
    } catch (const std::exception&) {
      rethrow_at("with the field " + quote(name));
    }
  }
}

/// Crops the field, its masks and photos, and the other fields that the decoder matches.
Value crop_fields(const Bytes& bytes, const Crop& crop, DecodeContext& context) {
  const ResizeOptions& options = crop.options;
  SharedDraw draw(crop, context.random);
  Size picture = 0;
  View view{.across = {}, .down = {}, .size = 0};
  const auto choose_for = [&](std::string_view field) {
    return [&, field](Size found) {
      picture = found;
      view = draw.view_for(found);
      if (options.box) context.further.set(cat(field, ".box"), box_of(view, picture));
      return view;
    };
  };
  Array result = decode_view(bytes, choose_for(context.field), options, context);
  const auto follow = [&](Size other) {
    refuse_turned(picture, other);
    return view_in_other(view, picture, other);
  };
  crop_others(options.masks, follow, {.format = options.format.exif_rotation ? stored.upright() : stored},
              context);
  crop_others(options.photos, follow, options, context);
  for (const std::string& name : context.companions) {
    if (!context.further.contains(name)) crop_others({name}, choose_for(name), options, context);
  }
  return result;
}

std::string size_in_words(Size size) {
  return size.width == size.height ? cat(size.width) : cat(size.width, "x", size.height);
}

/// Python's `round`, which sends a half to the even side.
int round_to_even(double value) { return static_cast<int>(std::nearbyint(std::min(value, 1e9))); }

}  // namespace

std::string checked_settings(int width, int height, const ResizeOptions& options) {
  constexpr int largest = 1 << 15;
  if (std::min(width, height) < 1 || std::max(width, height) > largest) {
    throw UsageError(
        cat("an image cannot be resized to ", width, " x ", height, "; give sizes from 1 to ", largest));
  }
  std::string text =
      cat(options.format.name(), options.interpolation == Interpolation::bicubic ? ", bicubic" : "",
          options.dct_scaling ? "" : ", no dct scaling", options.masks.empty() ? "" : ", masks ",
          printable(join(options.masks, " ")), options.photos.empty() ? "" : ", photos ",
          printable(join(options.photos, " ")), checked_augmentations(options));
  if (!options.normalize) return text;
  const auto& deviation = options.normalize->deviation;
  if (!options.format.floating || options.format.as_stored ||
      std::any_of(deviation.begin(), deviation.begin() + options.format.channels,
                  [](float d) { return d == 0; })) {
    throw UsageError(
        "normalize needs a float format, such as torchrgb, and a deviation other than 0 for each channel");
  }
  return cat(text, ", mean ", join(options.normalize->mean, " "), ", deviation ", join(deviation, " "));
}

Decoder crop_decoder(const char* kind, std::string_view field, Crop crop) {
  const ResizeOptions& options = crop.options;
  const std::string list = options.into;
  if (!list.empty() && (options.box || !options.masks.empty() || !options.photos.empty()))
    throw UsageError(
        "a list of pictures cannot have boxes, masks or photos; leave the pictures in their fields");
  std::string name = cat(kind, "(", field, ", ", crop.name, list.empty() ? "" : ", into " + list, ")");
  const bool fits_batch = crop.has_one_size && list.empty();
  Decoder made =
      required_decoder(std::move(name), field,
                       [fits_batch, crop = std::move(crop)](const Bytes& bytes, DecodeContext& context) {
                         if (fits_batch) return crop_fields(bytes, crop, context);
                         DecodeContext apart = context;
                         apart.allocate = DecodeContext().allocate;
                         Value result = crop_fields(bytes, crop, apart);
                         context.random = apart.random;
                         context.further = std::move(apart.further);
                         return result;
                       });
  made.into = list;
  made.required = list.empty();
  return made;
}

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
  if (!options.augment.empty())
    throw UsageError("decode_resized() draws no random numbers; augment its result with apply()");
  const auto choose = [&](Size whole) {
    const auto [whole_width, whole_height] = whole;
    if (std::min(crop.x, crop.y) < 0 || std::min(crop.width, crop.height) < 1 ||
        crop.width > whole_width - crop.x || crop.height > whole_height - crop.y) {
      throw UsageError(cat("the crop does not lie inside the image of ", whole_width, " x ", whole_height,
                           "; correct it"));
    }
    return view_of(crop, {width, height}, false);
  };
  return decode_view(bytes, choose, options, {.limits = limits});
}

Crop random_resized(Size size, const CropOptions& options) {
  const auto is_range = [](const std::array<double, 2>& range) {
    return range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1]);
  };
  if (!is_range(options.scale) || !is_range(options.ratio) || !(options.flip >= 0 && options.flip <= 1)) {
    throw UsageError(
        "a crop's scale and ratio must each be two numbers above 0, the smaller first, and its flip a "
        "probability from 0 to 1");
  }
  const auto choose = [size, options](Size picture, Random& random) {
    const Rect crop = random_crop(picture.width, picture.height, options, random);
    return view_of(crop, size, random.chance(options.flip));
  };
  return {cat(size_in_words(size), ", scale ", join(options.scale, " "), ", ratio ", join(options.ratio, " "),
              ", flip ", options.flip, ", ", checked_settings(size.width, size.height, options.resize)),
          choose, options.resize, true, true};
}

Crop central(int shorter_side, Size size, const ResizeOptions& options) {
  if (shorter_side < std::min(size.width, size.height))
    throw UsageError(cat("a shorter side of ", shorter_side, " cannot hold a crop of ", size_in_words(size),
                         "; give the side first, then the crop"));
  checked_settings(shorter_side, shorter_side, options);
  const auto choose = [shorter_side, size](Size picture, Random& /*random*/) {
    const int shorter = std::min(picture.width, picture.height);
    const double side = std::max({1.0 * shorter_side, 1.0 * size.width * shorter / picture.width,
                                  1.0 * size.height * shorter / picture.height});
    // As torchvision rounds the resized size and the crop's place in it.
    const auto span = [&](int length, int wanted) {
      const double resized = std::max<double>(wanted, std::floor(side * length / shorter));
      const double step = length / resized;
      return Span{std::nearbyint((resized - wanted) / 2) * step, wanted * step, 0, length};
    };
    return View{span(picture.width, size.width), span(picture.height, size.height), size};
  };
  return {
      cat(shorter_side, ", ", size_in_words(size), ", ", checked_settings(size.width, size.height, options)),
      choose, options};
}

Decoder random_resized_crop(std::string_view field, Size size, const CropOptions& options) {
  return crop_decoder("random_resized_crop", field, random_resized(size, options));
}

Decoder resize_center_crop(std::string_view field, int shorter_side, Size size,
                           const ResizeOptions& options) {
  return crop_decoder("resize_center_crop", field, central(shorter_side, size, options));
}

Decoder resize_to_bucket(std::string_view field, std::vector<Size> sizes, const ResizeOptions& options) {
  if (sizes.empty()) throw UsageError("resize_to_bucket() has no sizes to choose from; give at least one");
  std::string name;
  std::string settings;
  for (const Size size : sizes) {
    settings = checked_settings(size.width, size.height, options);
    name += size_in_words(size) + ", ";
  }
  auto choose = [sizes = std::move(sizes)](Size picture, Random& /*random*/) {
    const auto shape = [](Size size) { return std::log(static_cast<double>(size.width) / size.height); };
    const Size size =
        std::ranges::min(sizes, {}, [&](Size own) { return std::abs(shape(own) - shape(picture)); });
    const double step = std::min(1.0 * picture.width / size.width, 1.0 * picture.height / size.height);
    const auto span = [&](int length, int wanted) {
      return Span{(length - wanted * step) / 2, wanted * step, 0, length};
    };
    return View{span(picture.width, size.width), span(picture.height, size.height), size};
  };
  return crop_decoder("resize_to_bucket", field, {name + settings, std::move(choose), options, false});
}

}  // namespace wds::image
