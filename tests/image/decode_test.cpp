#include <fcntl.h>

#include <opencv2/core.hpp>

#include "image/pictures.hpp"
#include "wds/opencv.hpp"

namespace {

/// What `action` writes to standard error.
std::string printed_by(const std::function<void()>& action) {
  const TempFolder folder;
  const Descriptor saved(::dup(2));
  ::dup2(Descriptor(::open((folder / "err").c_str(), O_WRONLY | O_CREAT, 0600)).get(), 2);
  action();
  ::dup2(saved.get(), 2);
  return read_file(folder / "err");
}

}  // namespace

TEST_CASE("each format is told by content and comes out as RGB") {
  const Array original = picture(48, 32);
  for (const char* format : {"png", "bmp", "tiff", "ppm", "webp"})
    CHECK(psnr(image::decode(picture_file(format, original)), original) == 100);
  CHECK(psnr(image::decode(picture_file("jpg", original)), original) > 33);
}

TEST_CASE("the image specs give their shapes, types and values") {
  const Bytes file =
      picture_file("png", Array(DType::uint8, {1, 2, 4}, Bytes::copy_of("\xff\x10\x20\x80\x33\x66\x99\xff")));
  const auto spelled = [&](const char* spec) {
    const Array array = image::decode(file, image::format_named(spec));
    std::string text = array.describe();
    for (std::size_t i = 0; i < array.size(); ++i)
      text += " " + (array.dtype() == DType::uint8 ? cat(array.values<std::uint8_t>()[i])
                                                   : fixed(array.values<float>()[i], 1));
    return text;
  };
  CHECK(spelled("rgba8") == "uint8[1, 2, 4] 255 16 32 128 51 102 153 255");
  CHECK(spelled("pil") == "uint8[1, 2, 3] 255 16 32 51 102 153");
  CHECK(spelled("l8") == "uint8[1, 2] 89 93");
  CHECK(spelled("torchrgb8") == "uint8[3, 1, 2] 255 51 16 102 32 153");
  CHECK(spelled("rgb") == "float32[1, 2, 3] 1.0 0.1 0.1 0.2 0.4 0.6");
  CHECK(spelled("torch") == "float32[3, 1, 2] 1.0 0.2 0.1 0.4 0.1 0.6");
  CHECK(error_of<UsageError>([] { image::format_named("bgr"); }) == Mentions("rgb8"));
}

TEST_CASE("a cut image is an error whatever the crop, and no library prints anything") {
  for (const char* format : {"jpg", "png", "bmp", "tiff", "ppm", "webp"}) {
    const Bytes whole = picture_file(format, picture(100, 200));
    for (const std::size_t size : {std::size_t{20}, whole.size() / 2, whole.size() * 9 / 10}) {
      CAPTURE(format, size);
      std::string error;
      CHECK(printed_by([&] {
              error = error_of<DataError>([&] {
                image::decode_resized(whole.slice(0, size), {0, 0, 8, 8}, 4, 4);
              });
            }).empty());
      CHECK(error == Mentions("truncated"));
    }
  }
}

TEST_CASE("a JPEG may have bytes after its end") {
  const Bytes file = picture_file("jpg", picture(60, 90));
  const Bytes padded = Bytes::copy_of(cat(file.view(), "trailer"));
  CHECK(psnr(image::decode_resized(padded, {5, 5, 20, 20}, 10, 10),
             image::decode_resized(file, {5, 5, 20, 20}, 10, 10)) == 100);
}

TEST_CASE("an image past the pixel limit is refused in every format") {
  for (const char* format : {"jpg", "png", "bmp", "tiff", "ppm", "webp"}) {
    const Bytes file = picture_file(format, picture(40, 30));
    CHECK(error_of<DataError>([&] { image::decode(file, image::rgb8, {.pixels = 1199}); }) ==
          Mentions("40 x 30", "limits.pixels"));
  }
}

TEST_CASE("a bad image names its shard, key and field, after the good ones") {
  const TempFolder folder;
  const std::string good(picture_file("png", picture(9, 9)).view());
  const std::string path =
      folder.write("x.tar", tar_of({{"a.jpg", good}, {"b.jpg", "<html>"}, {"c.jpg", good}}));
  const Reading reading = read_until_error(dataset(path).decode(image::rgb8));
  CHECK(reading.keys == Keys{"a"});
  CHECK(reading.error == Mentions("x.tar", "'b'", "'jpg'", "HTML"));
  CHECK(read_until_error(dataset(path).decode(image::random_resized_crop("png", 4))).error ==
        Mentions("no undecoded field 'png'", "jpg"));
}

TEST_CASE("a map can change an image through OpenCV, whose settings stay the application's") {
  const TempFolder folder;
  cv::setNumThreads(3);
  const auto whiten = [](Sample& sample) {
    image::to_mat(sample["jpg"].array()).row(0) = cv::Scalar::all(255);
  };
  Loader loader(dataset(picture_shard(folder, "x.tar", 2))
                    .decode(image::resize_center_crop("jpg", 8, 8))
                    .map(whiten)
                    .batched(2));
  const Array second = (*loader.begin())["jpg"].array().row(1);
  CHECK(second.row(0).bytes().view() == std::string(24, '\xff'));
  CHECK(psnr(image::to_array(image::to_mat(second)), second) == 100);
  CHECK(cv::getNumThreads() == 3);
}
