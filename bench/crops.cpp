// Writes resized crops of photos, with and without DCT scaling, for fidelity.py: crops OUTPUT PHOTO...

#include <fstream>
#include <iostream>
#include <wds/image.hpp>
#include <wds/wds.hpp>

namespace image = wds::image;

int main(int argc, char** argv) try {
  if (argc < 3) throw std::runtime_error("usage: crops OUTPUT PHOTO...");
  wds::TarWriter writer(argv[1], {.overwrite = true, .index = false});
  wds::Random random(0);
  for (const char* path : std::span(argv + 2, argv + argc)) {
    std::ifstream file(path, std::ios::binary);
    const wds::Bytes bytes = wds::Bytes::copy_of(std::string(std::istreambuf_iterator(file), {}));
    const wds::Shape shape = image::decode(bytes).shape();
    const image::Rect whole{0, 0, static_cast<int>(shape[1]), static_cast<int>(shape[0])};
    for (const int size : {224, 128, 64}) {
      for (int i = 0; i < 5; ++i) {
        const image::Rect crop = i == 0 ? whole : image::random_crop(whole.width, whole.height, {}, random);
        writer.write({.key = std::to_string(writer.count()),
                      .fields = {{"path.txt", path},
                                 {"crop.npy", wds::Array::of<int>({crop.x, crop.y, crop.width, crop.height})},
                                 {"scaled.npy", image::decode_resized(bytes, crop, size, size)},
                                 {"exact.npy",
                                  image::decode_resized(bytes, crop, size, size, {.dct_scaling = false})}}});
      }
    }
  }
  writer.close();
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
