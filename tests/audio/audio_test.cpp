#include "wds/audio.hpp"

#include "support/testing.hpp"

namespace {

Value decoded_sound(const Bytes& bytes, const Limits& limits = {}) {
  Sample sample{.fields = {{"wav", bytes}}};
  decode(sample, {audio::decoder()}, {.limits = limits});
  return sample["wav"];
}

}  // namespace

TEST_CASE("a PCM wave gives channels of floats and its rate") {
  const TempFolder folder;
  const std::string file = shell(
      folder,
      R"(printf 'RIFF\54\0\0\0WAVEfmt \20\0\0\0\1\0\2\0\100\37\0\0\0\175\0\0\4\0\20\0data\10\0\0\0\0\100\0\300\0\40\0\0')");
  const Fields sound = decoded_sound(Bytes::copy_of(file)).named();
  const std::span<float> samples = sound["waveform"].array().values<float>();
  CHECK(sound["rate"].integer() == 8000);
  CHECK(std::vector(samples.begin(), samples.end()) == std::vector<float>{0.5, 0.25, -0.5, 0});
}

TEST_CASE("encoded sound reads back, by its content, and a cut or oversized file is refused") {
  const Array waveform(DType::float32, {2, 20'000});
  Random random(1);
  for (float& sample : waveform.values<float>()) sample = static_cast<float>(random.below(256)) / 256;
  const Bytes file = encode(
      {GENERATE("wav", "flac", "aiff"), Fields{{"waveform", waveform}, {"rate", 16'000}}}, audio::encoders());
  const bool same = decoded_sound(file).named()["waveform"].array().bytes().view() == waveform.bytes().view();
  CHECK(same);
  CHECK(error_of<DataError>([&] { decoded_sound(file.slice(0, file.size() / 2)); }) == Mentions("truncated"));
  CHECK(error_of<DataError>([&] { decoded_sound(file, {.array_bytes = 1000}); }) ==
        Mentions("limits.array_bytes"));
  CHECK(error_of<DataError>([&] { decoded_sound(file.slice(9, 500)); }) == Mentions("not sound"));
}

TEST_CASE("a range is that part of the whole, and with damage it is an error or has its length") {
  const TempFolder folder;
  const std::string name = GENERATE("a.wav", "a.flac", "a.mp3", "a.opus");
  shell(folder, "ffmpeg -v error -nostdin -f lavfi -i 'aevalsrc=sin(900*t*t):d=8:s=16000' " + name);
  const std::string file = read_file(folder / name);
  const audio::Conversion conversion{.rate = 11'025};
  const Array whole = audio::decode(Bytes::copy_of(file), {}, conversion)["waveform"].array();
  const Array part = audio::decode(Bytes::copy_of(file), {4, 5}, conversion)["waveform"].array();
  REQUIRE(part.shape() == Shape{1, 11'025});
  float largest = 0;
  for (std::size_t i = 0; i < part.size(); ++i)
    largest = std::max(largest, std::abs(part.values<float>()[i] - whole.values<float>()[44'100 + i]));
  CHECK(largest < (name == "a.opus" ? 1e-2 : 1e-5));

  Random random(2);
  for (int round = 0; round < 40; ++round) {
    std::string damaged = file;
    for (int i = 0; i < 3; ++i)
      damaged[random.below(i == 0 ? 60 : damaged.size())] = static_cast<char>(random.bits());
    try {
      const Fields read =
          audio::decode(Bytes::copy_of(damaged), {4, 5}, conversion, {.array_bytes = 1U << 24U});
      CHECK(read["waveform"].array().shape()[1] <= 11'025);
    } catch (const DataError& error) {
      CHECK(error.what() == Mentions("; "));
    }
  }
}
