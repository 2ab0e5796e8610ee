// Mixup and cutmix: each real row of a batch is mixed with the real row before it, and the first with the
// last.

#include <algorithm>
#include <cmath>

#include "core/text.hpp"
#include "pipeline/stages/map_stage.hpp"

namespace wds::detail {
namespace {

/// A row of pictures, as `planes` of `height` lines with `width` pixels of `channels` elements.
struct Geometry {
  explicit Geometry(const Array& pictures) {
    const Shape& shape = pictures.shape();
    if (shape.size() < 3 || pictures.size() == 0 ||
        (pictures.dtype() != DType::uint8 && pictures.dtype() != DType::float32))
      throw UsageError(
          cat("cannot mix ", pictures.describe(), "; crop the pictures to one size, as uint8 or float32"));
    auto last = shape.rbegin();
    if (shape.size() > 3 && *last <= 4) channels = *last++;
    width = last[0];
    height = last[1];
    planes = pictures.size() / (shape[0] * height * width * channels);
  }

  std::size_t planes = 1;
  std::size_t height = 1;
  std::size_t width = 1;
  std::size_t channels = 1;
};

/// Goes through the rows a few elements at a time, so that each is read from memory once.
template <class Element>
void blend(const Array& array, const std::vector<std::size_t>& rows, float own_share) {
  constexpr std::size_t run = 1024;
  const std::size_t size = array.size() / array.shape()[0];
  Element* all = array.values<Element>().data();
  // Whole runs in local arrays are what every compiler vectorises.
  std::array<Element, run> own{};
  std::array<Element, run> before{};
  constexpr float rounding = sizeof(Element) == 1 ? 0.5F : 0;
  for (std::size_t start = 0; start < size; start += run) {
    const std::size_t count = std::min(run, size - start);
    std::copy_n(all + rows.back() * size + start, count, before.begin());
    for (const std::size_t row : rows) {
      std::copy_n(all + row * size + start, count, own.begin());
      for (std::size_t i = 0; i < run; ++i) {
        const auto mixed = static_cast<Element>(own_share * own[i] + (1 - own_share) * before[i] + rounding);
        before[i] = std::exchange(own[i], mixed);
      }
      std::copy_n(own.begin(), count, all + row * size + start);
    }
  }
}

/// Returns the share of each picture that is still its own.
double paste(const Array& pictures, const Geometry& geometry, const std::vector<std::size_t>& rows,
             double own_share, Random& random) {
  const auto cut = [&](std::size_t length) {
    const std::size_t centre = random.below(length);
    const auto half = static_cast<std::size_t>(std::sqrt(1 - own_share) / 2 * static_cast<double>(length));
    return std::pair(centre - std::min(centre, half), std::min(length, centre + half));
  };
  const auto [left, right] = cut(geometry.width);
  const auto [top, bottom] = cut(geometry.height);
  const std::size_t pixel_bytes = geometry.channels * size_of(pictures.dtype());
  const std::size_t row_bytes = pictures.bytes().size() / pictures.shape()[0];
  const std::size_t count = (right - left) * pixel_bytes;
  std::vector<std::byte> of_last(count);
  for (std::size_t plane = 0; plane < geometry.planes; ++plane) {
    for (std::size_t y = top; y < bottom; ++y) {
      std::byte* line =
          pictures.bytes().data() + ((plane * geometry.height + y) * geometry.width + left) * pixel_bytes;
      std::copy_n(line + rows.back() * row_bytes, count, of_last.begin());
      for (std::size_t i = rows.size() - 1; i > 0; --i)
        std::copy_n(line + rows[i - 1] * row_bytes, count, line + rows[i] * row_bytes);
      std::ranges::copy(of_last, line + rows.front() * row_bytes);
    }
  }
  return 1 - static_cast<double>((right - left) * (bottom - top)) /
                 static_cast<double>(geometry.width * geometry.height);
}

Array soft_labels(const Batch& batch, const Value& labels, std::size_t classes, double smoothing) {
  const Shape shape{static_cast<std::int64_t>(batch.size()), static_cast<std::int64_t>(classes)};
  const auto is = [&](DType dtype, const Shape& wanted) {
    return labels.kind() == Value::Kind::array && labels.array().dtype() == dtype &&
           labels.array().shape() == wanted;
  };
  Array soft(DType::float32, shape);
  const std::span<float> shares = soft.values<float>();
  if (is(DType::float32, shape)) {
    std::ranges::copy(labels.array().values<float>(), shares.begin());
  } else if (is(DType::int64, {shape[0]})) {
    std::ranges::fill(shares, 0);
    for (std::size_t row = 0; row < batch.size(); ++row) {
      const std::int64_t label = labels.array().values<std::int64_t>()[row];
      if (label < 0 || label >= shape[1]) {
        throw UsageError(cat(batch.sample(row).place(), " has the label ", label, ", but ", classes,
                             " classes run from 0 to ", classes - 1, "; give the right number of classes"));
      }
      shares[row * classes + label] = 1;
    }
  } else {
    throw UsageError(cat("the labels are ", labels.describe(), "; give each sample an integer, or ", classes,
                         " float32 shares"));
  }
  for (float& share : shares)
    share = static_cast<float>(share * (1 - smoothing) + smoothing / static_cast<double>(classes));
  return soft;
}

void mix(Batch& batch, const std::string& picture_field, const std::string& label_field, std::size_t classes,
         const MixupOptions& options, Random& random) {
  const Geometry geometry(batch[picture_field].array());
  const Array labels = soft_labels(batch, batch[label_field], classes, options.label_smoothing);
  batch.fields.set(label_field, labels);
  std::vector<std::size_t> rows;
  for (std::size_t row = 0; row < batch.size(); ++row) {
    if (batch.mask[row]) rows.push_back(row);
  }
  if (rows.size() < 2 || !random.chance(options.probability)) return;

  batch.fields.find(picture_field)->unshare();
  const Array& pictures = batch[picture_field].array();
  const bool cuts =
      options.mixup_alpha == 0 || (options.cutmix_alpha > 0 && random.chance(options.cutmix_probability));
  const double alpha = cuts ? options.cutmix_alpha : options.mixup_alpha;
  double own_share = random.beta(alpha, alpha);
  if (cuts) {
    own_share = paste(pictures, geometry, rows, own_share, random);
  } else {
    (pictures.dtype() == DType::uint8 ? blend<std::uint8_t> : blend<float>)(pictures, rows,
                                                                            static_cast<float>(own_share));
  }
  blend<float>(labels, rows, static_cast<float>(own_share));
}

}  // namespace

Step mixup_step(std::string pictures, std::string labels, std::size_t classes, const MixupOptions& options) {
  const std::array shares{options.probability, options.cutmix_probability, options.label_smoothing};
  if (classes < 1 || !std::ranges::all_of(shares, [](double share) { return share >= 0 && share <= 1; }))
    throw UsageError("mixup() needs at least one class, and probabilities and a label smoothing from 0 to 1");
  const double alphas = options.mixup_alpha + options.cutmix_alpha;
  if (!(options.mixup_alpha >= 0 && options.cutmix_alpha >= 0 && alphas > 0 && std::isfinite(alphas)))
    throw UsageError(
        "mixup() needs one alpha above 0, and no negative one; to mix nothing, give the probability 0");
  const Identity settings{{"stage", "mixup"},
                          {"pictures", printable(pictures)},
                          {"labels", printable(labels)},
                          {"classes", classes},
                          {"alphas", {options.mixup_alpha, options.cutmix_alpha}},
                          {"shares", shares}};
  MapStage stage = function_stage(
      "mixup", Unit::batch,
      [=, pictures = std::move(pictures), labels = std::move(labels)](Item& item, MapContext& context) {
        mix(item.as<Batch>(), pictures, labels, classes, options, context.random);
      });
  stage.settings = settings;
  stage.preserves.rows = true;
  return step_of(std::move(stage));
}

}  // namespace wds::detail
