#include <hwy/targets.h>

#include "image/pictures.hpp"

namespace {

std::string pixels_of(const Batch& batch) {
  return cat(label_of(batch), " ", hex(hash_of(batch["jpg"].array().bytes().view())));
}

}  // namespace

TEST_CASE("decoding only a region gives the pixels of decoding it all") {
  const Bytes jpeg = picture_file("jpg", picture(203, 157));
  const Bytes lossless = picture_file("png", image::decode(jpeg));
  Random random(1);
  for (int i = 0; i < 60; ++i) {
    const image::Rect crop = image::random_crop(203, 157, {.scale = {0.001, 1}}, random);
    const int size = 1 + static_cast<int>(random.below(50));
    CAPTURE(crop.x, crop.y, crop.width, crop.height, size);
    const Array whole = image::decode_resized(lossless, crop, size, size);
    CHECK(psnr(image::decode_resized(jpeg, crop, size, size, {.dct_scaling = false}), whole) == 100);
    CHECK(psnr(image::decode_resized(jpeg, crop, size, size), whole) > 30);
  }
}

TEST_CASE("downscaling averages a pattern that plain interpolation would alias") {
  const Array stripes(DType::uint8, {90, 90});
  for (std::size_t i = 0; i < stripes.size(); ++i) stripes.values<std::uint8_t>()[i] = i % 3 == 1 ? 255 : 0;
  for (const auto interpolation : {image::Interpolation::bilinear, image::Interpolation::bicubic}) {
    const Array small = image::decode_resized(picture_file("png", stripes), {0, 0, 90, 90}, 30, 30,
                                              {image::l8, {}, interpolation});
    CHECK(small.row(15).values<std::uint8_t>()[15] == 85);
  }
}

TEST_CASE("every instruction set gives the same pixels") {
  const Bytes file = picture_file("png", picture(131, 77, 4));
  std::set<std::string> results;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    hwy::SetSupportedTargetsForTest(target);
    std::string all;
    for (const image::Format format : {image::l8, image::rgb8, image::rgba8}) {
      for (const int size : {3, 51, 200})
        all += image::decode_resized(file, {2, 1, 120, 70}, size, size,
                                     {format, {}, image::Interpolation::bicubic})
                   .bytes()
                   .view();
    }
    results.insert(hex(hash_of(all)));
  }
  hwy::SetSupportedTargetsForTest(0);
  CHECK(results.size() == 1);
}

TEST_CASE("augmented pixels depend on the seed and the epoch, but not on the threads") {
  const TempFolder folder;
  const Keys shards{picture_shard(folder, "a.tar", 40), picture_shard(folder, "b.tar", 23)};
  const auto decoded = dataset(shards, {.shuffle = 8}).decode(image::random_resized_crop("jpg", 24));
  const Keys alone = labels(decoded.batched(6).map(pixels_of), {.threads = 1});
  CHECK(labels(decoded.batched(6).map(pixels_of), {.threads = 8}) == alone);
  // With a stage between them, the batch is copied together rather than decoded in place.
  CHECK(labels(decoded.repeat(1).batched(6).map(pixels_of), {.threads = 8}) == alone);

  const auto in_order =
      dataset(shards).decode(image::random_resized_crop("jpg", 24)).batched(63).map(pixels_of);
  CHECK(std::set{labels(in_order), labels(in_order, {.seed = 1}), labels(in_order, {}, 1)}.size() == 3);
}

TEST_CASE("a batch that the trainer keeps is never written to again") {
  const TempFolder folder;
  Loader loader(
      dataset(picture_shard(folder, "a.tar", 60)).decode(image::random_resized_crop("jpg", 16)).batched(2));
  std::vector<std::pair<Batch, std::string>> kept;
  for (const Batch& batch : loader) {
    if (loader.position() % 3 == 0) kept.emplace_back(batch, pixels_of(batch));
  }
  for (const auto& [batch, pixels] : kept) CHECK(pixels_of(batch) == pixels);
}

TEST_CASE("a flip mirrors the crop, and normalisation gives channel-first floats") {
  const auto cropped = [](double flip, const image::ResizeOptions& resize) {
    Sample sample{.fields = {{"png", picture_file("png", picture(50, 40))}}};
    decode(sample, {image::random_resized_crop("png", 7, {.flip = flip, .resize = resize})});
    return sample["png"].array();
  };
  const Array plain = cropped(0, {});
  const Array mirrored = cropped(1, {.format = image::torchrgb, .normalize = image::imagenet});
  REQUIRE(mirrored.describe() == "float32[3, 7, 7]");
  for (std::size_t i = 0; i < plain.size(); ++i) {
    const std::size_t c = i % 3;
    const float expected =
        (static_cast<float>(plain.values<std::uint8_t>()[i]) / 255 - image::imagenet.mean.at(c)) /
        image::imagenet.deviation.at(c);
    CHECK(std::abs(mirrored.row(c).row(i / 21).values<float>()[6 - i / 3 % 7] - expected) < 1e-6);
  }
  CHECK(error_of<UsageError>([&] { cropped(0, {.normalize = image::imagenet}); }) ==
        Mentions("float format"));
}

TEST_CASE("a crop that cannot be drawn falls back to the centre") {
  Random random(1);
  CHECK(image::random_crop(1000, 9, {}, random) == image::Rect{494, 0, 12, 9});
  CHECK(image::random_crop(1, 1, {}, random) == image::Rect{0, 0, 1, 1});
}

TEST_CASE("a pattern of pictures becomes a list in their own shapes, whose sizes are known before") {
  const auto file = [](std::int64_t height, std::int64_t width) {
    const Array picture(DType::uint8, {height, width, 3});
    std::ranges::fill(picture.values<std::uint8_t>(), 9);
    return encode({"jpg", picture}, image::encoders());
  };
  const image::NativeOptions options{
      .multiple = 10, .min_pixels = 400, .max_pixels = 2000, .resize = {.into = "all"}};
  Sample sample{.fields = {{"10.jpg", file(100, 200)}, {"9.jpg", file(34, 26)}, {"jpg", file(4, 4)}}};
  CHECK((image::native_sizes(sample, "*.jpg", options) ==
         std::vector<image::Size>{{20, 20}, {30, 30}, {60, 30}}));
  decode(sample, {image::native("*.jpg", options)});
  CHECK(sample.fields.names() == Keys{"all"});
  CHECK(sample["all"].list().at(2).array().shape() == Shape{30, 60, 3});
}
