// Writes a shard and reads it back, with whichever parts of the library it was given.

#include <iostream>
#include <wds/wds.hpp>
#ifdef WITH_IMAGE
#include <wds/image.hpp>
#include <wds/opencv.hpp>
#endif
#ifdef WITH_VIDEO
#include <wds/video.hpp>
#endif
#ifdef WITH_TORCH
#include <wds/torch.hpp>
#endif

int main() try {
  wds::TarWriter writer("consumer.tar", {.overwrite = true});
  for (int i = 0; i < 10; ++i) writer.write({.key = std::to_string(i), .fields = {{"cls", i}}});
  writer.close();

  const wds::Batch batch =
      *wds::Loader(wds::dataset("consumer.tar", {.shuffle = 4}).decode().batched(10)).begin();
  std::int64_t sum = 0;
  for (const std::int64_t label : batch["cls"].array().values<std::int64_t>()) sum += label;
#ifdef WITH_IMAGE
  if (wds::image::to_mat(wds::Array(wds::DType::uint8, {2, 3})).cols != 3) return 1;
#endif
#ifdef WITH_VIDEO
  if (!wds::video::decoder().applies_to("mp4")) return 1;
#endif
#ifdef WITH_TORCH
  if (wds::to_tensor(batch["cls"]).sum().item<std::int64_t>() != sum) return 1;
#endif
  std::cout << "sum " << sum << "\n";
} catch (const std::exception& error) {
  std::cerr << error.what() << "\n";
  return 1;
}
