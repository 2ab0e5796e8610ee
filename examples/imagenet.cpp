// The input of an ImageNet-style recipe, with an augmentation of our own: imagenet TRAIN_SHARDS VAL_SHARDS

#include <iostream>
#include <wds/image.hpp>
#include <wds/opencv.hpp>
#include <wds/wds.hpp>

/// Random erasing, on an HWC image. The generator is the sample's own, so a resumed run erases the same
/// pixels.
void erase_a_square(wds::Sample& sample, wds::Random& random) {
  if (!random.chance(0.25)) return;
  cv::Mat image = wds::image::to_mat(sample["jpg"].array());
  const int side = 32 + static_cast<int>(random.below(64));
  const int x = static_cast<int>(random.below(image.cols - side));
  const int y = static_cast<int>(random.below(image.rows - side));
  image(cv::Rect(x, y, side, side)).setTo(0);
}

void run_epoch(const std::string& name, const wds::Pipeline<wds::Batch>& batches) {
  wds::Loader loader(batches, {.seed = 42});
  wds::Progress progress(loader, 0);
  std::size_t images = 0;
  std::string first;
  for (const wds::Batch& batch : loader.epoch(0)) {
    if (first.empty()) first = batch["jpg"].describe();
    images += batch.real_size();
    progress.advance();
  }
  std::cout << name << ": " << images << " images; the first batch is " << first << "\n";
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: imagenet TRAIN_SHARDS VAL_SHARDS");
  // Normalised floats. `image::torchrgb` would give CHW; HWC suits OpenCV and channels-last convolutions.
  const wds::image::ResizeOptions normalized{.format = wds::image::rgb, .normalize = wds::image::imagenet};

  run_epoch("train", wds::dataset(argv[1], {.shuffle = 2000})
                         .fields({"jpg;jpeg;png", "cls"})
                         .decode(wds::image::random_resized_crop("jpg", 224, {.resize = normalized}))
                         .map(erase_a_square)
                         .batched(64));
  run_epoch("validation", wds::dataset(argv[2])
                              .fields({"jpg;jpeg;png", "cls"})
                              .decode(wds::image::resize_center_crop("jpg", 256, 224, normalized))
                              .batched(64));
} catch (const std::exception& error) {
  std::cerr << "imagenet: " << error.what() << "\n";
  return 1;
}
