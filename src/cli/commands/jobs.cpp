#include "cli/commands/jobs.hpp"

#include <algorithm>

#include "cli/flags.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"

#ifdef WDS_HAS_IMAGE
#include "image/codecs/jpeg.hpp"
#endif
#ifdef WDS_HAS_VIDEO
#include "wds/video.hpp"
#endif

namespace wds::cli {

#ifdef WDS_HAS_IMAGE
namespace {

image::ResizeOptions normalized(std::vector<augment::Augmentation> augmentations, bool to_look_at = false) {
  return {.format = to_look_at ? image::rgb8 : image::torchrgb,
          .normalize = to_look_at ? std::nullopt : std::optional(image::imagenet),
          .interpolation = image::Interpolation::bicubic,
          .augment = std::move(augmentations)};
}

/// The views of DINO.
Decoder multi_crop(const std::string& field) {
  const auto views = [](std::array<double, 2> scale, double blur, double solarize) {
    return image::CropOptions{
        .scale = scale,
        .resize = normalized({augment::color_jitter({0.4, 0.4, 0.2, 0.1, 0.8}), augment::grayscale(0.2),
                              augment::gaussian_blur({.kernel = 9, .probability = blur}),
                              augment::solarize(128, solarize)})};
  };
  return image::multi_crop(field, {{"global1", 224, views({0.4, 1}, 1, 0)},
                                   {"global2", 224, views({0.4, 1}, 0.1, 0.2)},
                                   {"local", 96, views({0.05, 0.4}, 0.5, 0), 8}});
}

}  // namespace
#endif

Decoder job_decoder(const std::string& job, [[maybe_unused]] const std::string& field,
                    [[maybe_unused]] bool to_look_at) {
  if (job == "clips") {
#ifdef WDS_HAS_VIDEO
    return video::random_resized_crop(field, {.frames = 16, .stride = 4}, 224);
#else
    refuse_video();
#endif
  }
#ifdef WDS_HAS_IMAGE
  if (job == "train") return image::random_resized_crop(field, 224);
  if (job == "eval") return image::resize_center_crop(field, 256, 224);
  if (job == "multicrop") return multi_crop(field);
  const augment::Augmentation policy =
      augment::rand_augment({.warp = {.bilinear = true, .fill = {124, 116, 104}}});
  const augment::Augmentation erasing = augment::random_erasing({.probability = 0.25, .noise = !to_look_at});
  return image::random_resized_crop(field, 224, {.resize = normalized({policy, erasing}, to_look_at)});
#else
  refuse_images();
#endif
}

Decoder PhotoSurvey::watching(Decoder decoder) {
  decoder.decode = [this, decode = std::move(decoder.decode)](const Bytes& file, DecodeContext& context) {
    Value decoded = decode(file, context);
    constexpr int enough = 100;
    if (seen_ < enough && seen_++ < enough) look_at(file);
    return decoded;
  };
  return decoder;
}

void PhotoSurvey::look_at([[maybe_unused]] const Bytes& file) {
#ifdef WDS_HAS_IMAGE
  const image::Size size = image::dimensions(file);
  if (std::max(size.width, size.height) > 1024) ++large_;
  if (!image::is_jpeg(file.view())) {
    ++others_;
    return;
  }
  const auto frame = image::Jpeg(file.view(), {.pixels = UINT64_MAX}).frame();
  ++jpegs_;
  if (!frame || frame->is_progressive) ++slow_;
  if (!frame || !frame->has_dense_markers()) ++unmarked_;
#endif
}

std::string PhotoSurvey::advice(const std::string& job, const std::string& field) const {
  // A large or progressive file, or one in another format, takes several times as long as a usual JPEG. So a
  // few of them matter.
  const int photos = jpegs_ + others_;
  const bool are_large = 10 * large_ > photos;
  if (10 * others_ > photos) {
    return cat(
        "many photos are not JPEGs, which are several times quicker to crop; if they may lose a little "
        "detail and any "
        "transparency, convert them once with wds reshard --to-jpeg ",
        shell_word(field), are_large ? " --max-side 512" : "");
  }
  if (are_large)
    return "many photos are over 1024 pixels long; shrink them once with wds reshard --max-side 512 "
           "--restart-markers";
  // The views of multicrop cover most of a picture, so there is little to jump over.
  if (10 * slow_ > jpegs_ || (job != "multicrop" && 2 * unmarked_ > jpegs_))
    return "wds reshard --restart-markers would make these JPEGs quicker to crop, and changes no pixel";
  return {};
}

}  // namespace wds::cli
