// Against Python's webdataset, Pillow, NumPy and torchvision.

#include "codec/saved_tensor.hpp"
#include "image/pictures.hpp"

namespace {

void python(const TempFolder& folder, const std::string& task) {
  const Outcome outcome =
      run({conda_program("python"), WDS_SOURCE_DIR "/tests/image/peer.py", task, folder.path()});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
}

Array twelve() {
  return {DType::float32, {3, 4}, Array::of<float>({0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11}).bytes()};
}

bool same_array(const Value& a, const Value& b) {
  return a.describe() == b.describe() && a.array().bytes().view() == b.array().bytes().view();
}

}  // namespace

TEST_CASE("Python's webdataset and we read each other's shards, with equal values", "[conda]") {
  const TempFolder folder;
  const nlohmann::json tree{{"a", {1, 2.5, "猫", nullptr}}};
  const Array colours(DType::uint8, {2, 2, 3}, Bytes::copy_of("abcdefghijkl"));
  const std::string key = std::string(120, 'd') + "/é";
  for (const char* name : {"ours.tar", "ours.tgz"}) {
    TarWriter writer(folder / name, {.encoders = image::encoders()});
    writer.write({.key = key,
                  .fields = {{"cls", -7},
                             {"txt", "naïve"},
                             {"txt.gz", "packed"},
                             {"json", tree},
                             {"mp", tree},
                             {"cbor", tree},
                             {"npy", twelve()},
                             {"npz", Fields{{"x", twelve()}}},
                             {"ten", Value::List{twelve()}},
                             {"png", colours}}});
    writer.close();
  }
  python(folder, "exchange");

  Loader loader(dataset(folder / "theirs.tar").decode(image::rgb8));
  const Sample sample = *loader.begin();
  CHECK(sample.key == key);
  CHECK(sample["cls"].integer() == -7);
  CHECK(sample["txt"].text() == "naïve");
  CHECK(sample["txt.gz"].text() == "packed");
  for (const char* field : {"json", "mp", "cbor"}) CHECK(sample[field].json() == tree);
  for (const Value& array : {sample["npy"], sample["npz"].named()["x"], sample["ten"].list().at(0)})
    CHECK(same_array(array, twelve()));
  CHECK(same_array(sample["png"], colours));
  for (const char* field : {"pth", "view.pth", "bfloat.pth"})
    CHECK(same_array(decode_saved_tensors(sample[field].bytes(), {}, true), twelve()));
  CHECK(same_array(decode_saved_tensors(sample["dict.pth"].bytes(), {}).named()["x"], twelve()));
  CHECK(error_of<DataError>([&] { decode_saved_tensors(sample["object.pth"].bytes(), {}); }) ==
        Mentions("never run"));
}

TEST_CASE("odd images decode, turn, resize and crop as in Pillow and torchvision", "[conda]") {
  const TempFolder folder;
  python(folder, "images");
  const std::vector<Sample> cases = samples_of(folder / "images.tar");
  REQUIRE(cases.size() > 50);
  for (Sample sample : cases) {
    decode(sample);
    const nlohmann::json& task = sample["json"].json();
    CAPTURE(sample.key, task.dump());
    const image::Format format = image::format_named(task["spec"].get<std::string>()).upright();
    const image::ResizeOptions options{
        format,
        {},
        task.value("bicubic", false) ? image::Interpolation::bicubic : image::Interpolation::bilinear,
        false};
    const Bytes file = sample["img"].bytes();
    if (task.contains("centre")) {
      decode(sample, {image::resize_center_crop("img", 64, 56, options)});
    } else if (task.contains("crop")) {
      sample.fields.set("img", image::decode_resized(
                                   file, {task["crop"][0], task["crop"][1], task["crop"][2], task["crop"][3]},
                                   56, 56, options));
    } else {
      sample.fields.set("img", image::decode(file, format));
    }
    CHECK(psnr(sample["img"].array(), sample["npy"].array()) > 45);
  }

  // Kolmogorov and Smirnov's test, at a level of 0.001, on each of the crop's four numbers.
  Sample theirs{.fields = {{"npy", Bytes::copy_of(read_file(folder / "crops.npy"))}}};
  decode(theirs);
  const Array& crops = theirs["npy"].array();
  std::vector<std::array<int, 4>> surplus(501);
  Random random(1);
  for (std::size_t i = 0; i < 10'000; ++i) {
    const image::Rect crop = image::random_crop(500, 300, {}, random);
    const std::array ours{crop.y, crop.x, crop.height, crop.width};
    for (std::size_t k = 0; k < 4; ++k) {
      ++surplus.at(ours.at(k)).at(k);
      --surplus.at(crops.row(i).values<std::int64_t>()[k]).at(k);
    }
  }
  for (std::size_t k = 0; k < 4; ++k) {
    int running = 0;
    int largest = 0;
    for (const auto& counts : surplus) largest = std::max(largest, std::abs(running += counts.at(k)));
    CHECK(largest < 276);
  }
}
