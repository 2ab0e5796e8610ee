// Our own JPEG decoder, and the preparation of JPEGs for it.

#include <hwy/targets.h>

#include "image/jpeg_reference.hpp"
#include "image/pictures.hpp"

namespace {

struct Coding {
  int across = 2;
  int down = 2;
  int quality = 90;
  unsigned restart_interval = 0;
  bool own_tables = false;
  bool progressive = false;
  bool as_rgb = false;                  ///< Without the conversion to YCbCr.
  std::vector<jpeg_scan_info> scans{};  ///< In place of libjpeg's usual progression.
};

Bytes jpeg_of(const Array& array, const Coding& coding) {
  const image::Pixels pixels = image::pixels_in(array);
  image::JpegErrors errors;
  image::JpegWriter writer;
  errors.run([&] {
    jpeg_compress_struct& info = writer.info;
    writer.create(errors);
    info.image_width = pixels.width;
    info.image_height = pixels.height;
    info.input_components = pixels.channels;
    info.in_color_space = pixels.channels == 1 ? JCS_GRAYSCALE : JCS_RGB;
    jpeg_set_defaults(&info);
    jpeg_set_quality(&info, coding.quality, TRUE);
    if (coding.as_rgb) jpeg_set_colorspace(&info, JCS_RGB);
    info.comp_info[0].h_samp_factor = coding.across;
    info.comp_info[0].v_samp_factor = coding.down;
    info.restart_interval = coding.restart_interval;
    info.optimize_coding = coding.own_tables ? TRUE : FALSE;
    if (coding.progressive) jpeg_simple_progression(&info);
    if (!coding.scans.empty()) {
      info.scan_info = coding.scans.data();
      info.num_scans = static_cast<int>(coding.scans.size());
    }
    jpeg_start_compress(&info, TRUE);
    const std::string_view comment = "a comment";
    jpeg_write_marker(&info, JPEG_COM, reinterpret_cast<const JOCTET*>(comment.data()), comment.size());
    for (int y = 0; y < pixels.height; ++y) {
      JSAMPROW row = pixels.row(y);
      jpeg_write_scanlines(&info, &row, 1);
    }
    jpeg_finish_compress(&info);
  });
  return writer.bytes();
}

Array grain(int width, int height, int channels, int low, int high) {
  Array array(DType::uint8, {height, width, channels});
  Random random(1);
  for (std::uint8_t& level : array.values<std::uint8_t>()) level = random.chance(0.5) ? low : high;
  return array;
}

int pick(Random& random, int least, int most) {
  return least + static_cast<int>(random.below(most - least + 1));
}

Coding random_coding(Random& random) {
  return {pick(random, 1, 2), pick(random, 1, 2), random.chance(0.3) ? 100 : pick(random, 1, 100),
          random.chance(0.5) ? 0U : pick(random, 1, 25), random.chance(0.5)};
}

/// Scans of random bands, as mozjpeg and jpegli choose their own. The last ones give the lowest bits.
std::vector<jpeg_scan_info> random_scans(int components, Random& random) {
  std::vector<jpeg_scan_info> scans;
  const auto add_band = [&](int component, int first, int last) {
    for (int highest = pick(random, 0, 3), bit = highest; bit >= 0; --bit)
      scans.push_back({1, {component}, first, last, bit == highest ? 0 : bit + 1, bit});
  };
  for (int component = 0; component < components; ++component) {
    add_band(component, 0, 0);
    for (int first = 1, last = 0; first < 64; first = last + 1)
      add_band(component, first,
               last = std::min(63, first + pick(random, 15, 70) * pick(random, last == 0 ? 0 : 1, 1)));
  }
  return scans;
}

int largest_gap(const Array& a, const Array& b) {
  int largest = 0;
  for (std::size_t i = 0; i < a.size(); ++i)
    largest = std::max(largest, std::abs(a.values<std::uint8_t>()[i] - b.values<std::uint8_t>()[i]));
  return largest;
}

}  // namespace

TEST_CASE("our decoder reads libjpeg's coefficients, at every subsampling and odd size") {
  Random random(1);
  for (int i = 0; i < 200; ++i) {
    CAPTURE(i);
    const int width = pick(random, 5, 90);
    const int height = pick(random, 1, 70);
    const int channels = i % 5 == 0 ? 1 : 3;
    const Array pixels =
        i % 2 == 0 ? picture(width, height, channels) : grain(width, height, channels, 0, 255);
    Coding coding = random_coding(random);
    coding.progressive = i % 3 == 1;
    if (i % 3 == 0) coding.scans = random_scans(channels, random);
    CHECK(compare_with_libjpeg(jpeg_of(pixels, coding).view(), {}, random) == Agreement::equal);
  }
}

TEST_CASE("our decoder accepts no damaged file that libjpeg refuses or reads otherwise") {
  Random random(2);
  std::map<Agreement, int> counts;
  for (int i = 0; i < 40; ++i) {
    Coding coding = random_coding(random);
    coding.progressive = i % 2 == 0;
    const Bytes sound = jpeg_of(picture(70, 50), coding);
    const std::size_t start = sound.view().find("\xff\xda") + 14;  // The first scan's header ends there.
    for (int damage = 0; damage < 20; ++damage) {
      std::string file(sound.view());
      const std::size_t place = start + random.below(file.size() - start);
      if (damage % 2 == 0) file[place] = static_cast<char>(random.bits());
      if (damage % 2 == 1) file.erase(place, pick(random, 1, 30));
      ++counts[compare_with_libjpeg(file, {}, random)];
    }
  }
  CHECK(counts[Agreement::wrong] == 0);
  CHECK(counts[Agreement::equal] > 100);
  CHECK(counts[Agreement::gave_up] > 100);
}

TEST_CASE("our inverse DCT is within two levels of libjpeg's, also on black and white noise") {
  for (const int quality : {1, 10, 50, 90, 100}) {
    CAPTURE(quality);
    for (const Array& pixels : {picture(101, 67, 1), grain(101, 67, 1, 0, 255)}) {
      const Bytes file = jpeg_of(pixels, {.quality = quality});
      const Array ours = image::decode_resized(file, {0, 0, 101, 67}, 101, 67, {image::l8});
      CHECK(largest_gap(ours, image::decode(file, image::l8)) <= 2);
    }
  }
}

TEST_CASE("resizing before the colour conversion stays close to resizing after it") {
  Random random(3);
  int short_cuts = 0;
  for (int i = 0; i < 120; ++i) {
    const int width = pick(random, 1, 150);
    const int height = pick(random, 1, 120);
    Coding coding = random_coding(random);
    coding.quality = std::max(coding.quality, 50);
    coding.progressive = i % 4 > 1;
    if (i % 20 == 0) coding = {.across = 4, .down = 1};
    const Bytes file = jpeg_of(
        i % 2 == 0 ? picture(width, height, i % 3 == 0 ? 1 : 3) : grain(width, height, 3, 90, 160), coding);
    Sample ours{.fields = {{"jpg", file}}};
    Sample exact = ours;
    const int rows = pick(random, 1, 80);
    const image::Size size(pick(random, 44, 80), rows);
    image::CropOptions options{
        .scale = {0.001, 1},
        .resize = {.format = std::array{image::rgb8, image::torchrgb8, image::l8}.at(random.below(3)),
                   .interpolation = static_cast<image::Interpolation>(random.below(2))}};
    decode(ours, {image::random_resized_crop("jpg", size, options)}, {Random(i)});
    options.resize.dct_scaling = false;
    decode(exact, {image::random_resized_crop("jpg", size, options)}, {Random(i)});
    CAPTURE(i, width, height, coding.across, coding.down);
    CHECK(largest_gap(ours["jpg"].array(), exact["jpg"].array()) <= 4);
    short_cuts += psnr(ours["jpg"].array(), exact["jpg"].array()) < 100 ? 1 : 0;
  }
  CHECK(short_cuts > 90);
}

TEST_CASE("every instruction set with vectors crops and augments a JPEG to the same pixels") {
  const Bytes file = jpeg_of(picture(131, 77), {});
  const std::vector changes{augment::color_jitter({0.4, 0.4, 0.4, 0.2}), augment::gaussian_blur(),
                            augment::rand_augment({.operations = 5}),
                            augment::trivial_augment({.bilinear = true})};
  const Decoder crop = image::multi_crop("jpg", {{"a", {37, 21}, {.resize = {.augment = changes}}, 20},
                                                 {"b", 19, {.resize = {image::rgb, image::imagenet}}}});
  std::set<std::string> results;
  for (const auto target : hwy::SupportedAndGeneratedTargets()) {
    if (target == HWY_SCALAR) continue;
    hwy::SetSupportedTargetsForTest(-target);  // These bits stand for this set and all older ones.
    Sample sample{.fields = {{"jpg", file}}};
    decode(sample, {crop});
    results.insert(
        hex(hash_of(sample["a"].array().bytes().view(), hash_of(sample["b"].array().bytes().view()))));
  }
  hwy::SetSupportedTargetsForTest(0);
  CHECK(results.size() == 1);
}

TEST_CASE("the evaluation crop does not garble fine stripes") {
  for (const int period : {3, 5, 7}) {
    const Array stripes(DType::uint8, {229, 250});
    for (std::size_t i = 0; i < stripes.size(); ++i)
      stripes.values<std::uint8_t>()[i] = i % 250 % period < 2 ? 255 : 0;
    for (const bool progressive : {false, true}) {
      Sample usual{.fields = {{"jpg", jpeg_of(stripes, {.progressive = progressive})}}};
      Sample exact = usual;
      decode(usual, {image::resize_center_crop("jpg", 64, 56)});
      decode(exact, {image::resize_center_crop("jpg", 64, 56, {.dct_scaling = false})});
      CHECK(psnr(usual["jpg"].array(), exact["jpg"].array()) > 50);
    }
  }
}

TEST_CASE("fine stripes in strong colours are as faithful as grey ones, across and down") {
  using Colour = std::array<std::uint8_t, 3>;
  for (const auto& [one, other] : std::initializer_list<std::pair<Colour, Colour>>{
           {{255, 0, 0}, {255, 255, 255}}, {{0, 255, 0}, {0, 0, 0}}, {{200, 40, 40}, {230, 230, 220}}}) {
    for (const std::size_t period : {3, 5, 12}) {
      for (const bool upright : {true, false}) {
        const Array stripes(DType::uint8, {229, 250, 3});
        for (std::size_t i = 0; i < stripes.size(); ++i) {
          const std::size_t place = upright ? i / 3 % 250 : i / 3 / 250;
          stripes.values<std::uint8_t>()[i] = (place % period < period / 2 ? one : other)[i % 3];
        }
        Sample usual{.fields = {{"jpg", jpeg_of(stripes, {})}}};
        Sample exact = usual;
        decode(usual, {image::resize_center_crop("jpg", 64, 56)});
        decode(exact, {image::resize_center_crop("jpg", 64, 56, {.dct_scaling = false})});
        CAPTURE(period, upright, one[0]);
        CHECK(psnr(usual["jpg"].array(), exact["jpg"].array()) > 42);
      }
    }
  }
}

TEST_CASE("a reduced decode of a sharp picture stays close to the full one, at every size") {
  const Array noise(DType::uint8, {192, 192, 3});
  Random random(1);
  for (std::uint8_t& pixel : noise.values<std::uint8_t>())
    pixel = static_cast<std::uint8_t>(random.uniform(60, 190));
  const Bytes jpeg = jpeg_of(noise, {.across = 1, .down = 1, .quality = 95, .as_rgb = true});
  int reduced = 0;
  for (int size = 8; size <= 96; ++size) {
    CAPTURE(size);
    const double closeness =
        psnr(image::decode_resized(jpeg, {0, 0, 192, 192}, size, size),
             image::decode_resized(jpeg, {0, 0, 192, 192}, size, size, {.dct_scaling = false}));
    CHECK(closeness > 35);
    reduced += closeness < 100 ? 1 : 0;
  }
  CHECK(reduced == 47);  // up to 192 / 3.5
}

TEST_CASE("restart markers change no pixel, and a marked file that lacks a part still fails at any crop") {
  Random random(4);
  for (int i = 0; i < 12; ++i) {
    Coding coding = random_coding(random);
    coding.progressive = i % 3 == 0;
    const Bytes file = jpeg_of(picture(203, 157, i % 4 == 0 ? 1 : 3), coding);
    const Bytes marked = image::prepare_jpeg(file, {.restart_markers = true});
    CHECK(psnr(image::decode(marked), image::decode(file)) == 100);
    CHECK(image::Jpeg(marked.view(), {}).frame().value().has_dense_markers());
    CHECK(std::string(marked.view()) == Mentions("a comment"));

    const std::string whole(marked.view());
    const std::size_t last_marker = whole.rfind("\xff\xd0");
    for (const std::string& cut :
         {whole.substr(0, last_marker) + "\xff\xd9", std::string(whole).erase(last_marker - 3, 6),
          whole.substr(0, whole.size() - 5) + "\xff\xd9"}) {
      CHECK(error_of<DataError>([&] {
              image::decode_resized(Bytes::copy_of(cut), {0, 0, 8, 8}, 8, 8);
            }) == Mentions("JPEG"));
      CHECK(error_of<DataError>([&] {
              image::prepare_jpeg(Bytes::copy_of(cut), {.restart_markers = true});
            }) == Mentions("JPEG"));
    }
  }
}

TEST_CASE("preparing shrinks only what is too large, and leaves other formats alone") {
  const Bytes file = jpeg_of(picture(200, 150), {.quality = 98});
  const Bytes shrunk = image::prepare_jpeg(file, {.max_side = 100});
  CHECK(psnr(image::decode(shrunk), image::decode_resized(file, {0, 0, 200, 150}, 100, 75)) > 35);
  CHECK(image::prepare_jpeg(file, {.max_side = 200}).view() == file.view());
  CHECK(image::prepare_jpeg(file, {.quality = 50}).size() < file.size() / 3);
  CHECK(image::prepare_jpeg(shrunk, {.quality = 100}).view() == shrunk.view());
  const Bytes png = picture_file("png", picture(200, 150));
  CHECK(image::prepare_jpeg(png, {true, 10, 10}).view() == png.view());
  CHECK(error_of<UsageError>([&] { image::prepare_jpeg(file, {.quality = 0}); }) == Mentions("1 to 100"));
}
