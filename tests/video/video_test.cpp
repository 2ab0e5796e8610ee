// The files come from the ffmpeg program. The Python tests compare the pixels with PyAV's.

#include "wds/video.hpp"

#include "core/text.hpp"
#include "ffmpeg/backend.hpp"
#include "support/testing.hpp"

namespace {

/// Two seconds of a moving picture at 10 frames a second, with a tone.
Bytes video_file(const std::string& extension, const Keys& flags) {
  const TempFolder folder;
  const Keys inputs{"-f", "lavfi", "-i", "testsrc2=s=70x46:r=10:d=2", "-f", "lavfi", "-i", "sine=d=2"};
  const Outcome outcome = run(Keys{"ffmpeg", "-v", "error", "-nostdin"} + inputs + flags +
                              Keys{"-g", "6", folder / ("a." + extension)});
  INFO(outcome.err);
  REQUIRE(outcome.status == 0);
  return Bytes::copy_of(read_file(folder / ("a." + extension)));
}

Sample decoded_video(const Bytes& file, const Decoder& decoder, DecodeContext context = {}) {
  Sample sample{.key = "a", .fields = {{"mp4", file}}};
  decode(sample, {decoder}, std::move(context));
  return sample;
}

}  // namespace

TEST_CASE("the FFmpeg that is loaded is the one that was asked for") {
  const ffmpeg::Backend& loaded = ffmpeg::backend("this test");
  CHECK(loaded.name() == Mentions("FFmpeg " + environment("WDS_TEST_FFMPEG").value_or("")));
  CHECK(loaded.path().string() == Mentions(environment("WDS_LIBRARY_PREFIX").value_or("") + "/lib"));
  CHECK(loaded.can_decode("h264"));
  CHECK_FALSE(loaded.can_decode("ttf"));  // FFmpeg knows this codec, and has no decoder for it.
}

TEST_CASE("a clip has the frames that decoding all gives, and a damaged file is an error or a whole clip") {
  const auto [extension, flags] =
      GENERATE(std::pair("mp4", Keys{"-movflags", "+faststart"}), std::pair("webm", Keys{"-cpu-used", "8"}),
               std::pair("avi", Keys{"-c:v", "mpeg4", "-bf", "2"}));
  const Bytes file = video_file(extension, flags);
  const Fields whole =
      decoded_video(file, video::decoder(image::rgb8, audio::Conversion{8000}))["mp4"].named();
  REQUIRE(whole["frames"].array().shape() == Shape{20, 46, 70, 3});
  CHECK(std::abs(whole["waveform"].array().shape()[1] - 16000) < 500);
  const std::span<const double> times = whole["times"].array().values<double>();
  const Decoder clip = video::clip("mp4", {.frames = 3, .stride = 4, .sound = audio::Conversion{8000}});
  for (std::uint64_t seed = 0; seed < 12; ++seed) {
    const Sample sample = decoded_video(file, clip, {Random(seed)});
    const std::size_t first =
        std::ranges::find(times, sample["mp4.times"].array().values<double>()[0]) - times.begin();
    for (std::size_t i = 0; i < 3; ++i)
      CHECK(sample["mp4"].array().row(i).bytes().view() ==
            whole["frames"].array().row(first + 4 * i).bytes().view());
  }

  const Decoder crop = video::random_resized_crop("mp4", {.frames = 2}, {24, 16});
  for (std::uint64_t seed = 0; seed < 40; ++seed) {
    Random random(seed);
    std::string damaged(file.view());
    for (int i = 0; i < 3; ++i) damaged[random.below(damaged.size())] = static_cast<char>(random.bits());
    const std::string error = error_of<DataError>([&] {
      const Sample sample = decoded_video(Bytes::copy_of(damaged), crop);
      CHECK(sample["mp4"].array().shape() == Shape{2, 16, 24, 3});
    });
    CHECK((error == "(nothing was thrown)" || error == Mentions("field 'mp4'")));
    CHECK(error_of<DataError>([&] {
            decoded_video(file.slice(0, random.below(file.size() * 9 / 10)), crop);
          }) == Mentions("field 'mp4'"));
  }
}

TEST_CASE("decoding a video can be stopped, and keeps to the limits") {
  const Bytes file = video_file("mp4", {});
  std::stop_source stop;  // NOLINT(misc-const-correctness): newer libraries' request_stop is not const.
  stop.request_stop();
  CHECK_THROWS(decoded_video(file, video::decoder(), {.stop = stop.get_token()}));
  CHECK(error_of([&] { decoded_video(file, video::decoder(), {.limits = {.pixels = 3000}}); }) ==
        Mentions("limits.pixels"));
  CHECK(error_of([&] { decoded_video(file, video::decoder(), {.limits = {.array_bytes = 100'000}}); }) ==
        Mentions("limits.array_bytes"));
  CHECK(error_of([&] {
          decoded_video(file, audio::waveform("mp4", 8000), {.limits = {.array_bytes = 100'000}});
        }) == Mentions("limits.array_bytes"));
}

TEST_CASE("the windows of two videos, a sound and an array start together") {
  const Dataset data({2});
  const Bytes fast = video_file("mp4", {});
  const Bytes slow = video_file("mkv", {"-r", "5"});
  const auto episodes = dataset(data.paths).map([&](Sample& sample) {
    sample.fields = {
        {"a.mp4", fast}, {"b.mkv", slow}, {"m4a", fast}, {"rows", Array::of(std::vector<int>(20))}};
  });
  const std::vector decoders{
      video::random_resized_crop("*.mp4;*.mkv", {.frames = 2}, 8, {.resize = {.box = true}}),
      audio::waveform("m4a", 8000), series("rows")};
  const Batch batch = *Loader(episodes.windows(decoders, {.seconds = 0.8, .count = 3}).batched(6)).begin();
  CHECK(batch["a.mp4"].array().shape() == Shape{6, 2, 8, 8, 3});
  CHECK(batch["m4a"].array().shape() == Shape{6, 6400});
  CHECK(batch["rows"].array().shape() == Shape{6, 8});
  CHECK((batch["a.mp4.box"].array().bytes().view() == batch["b.mkv.box"].array().bytes().view()));
  for (std::size_t row = 0; row < batch.size(); ++row) {
    const Sample window = batch.sample(row);
    for (const char* times : {"a.mp4.times", "b.mkv.times", "rows.times"})
      CHECK(std::abs(window[times].array().values<double>()[0] - window["__start__"].real()) < 1e-3);
  }
  CHECK(video::decode(fast, {0.5, 1})["frames"].array().shape() == Shape{5, 46, 70, 3});
}
