// Images and captions from a crawl, some of which are broken: captions SHARDS

#include <iostream>
#include <wds/image.hpp>
#include <wds/wds.hpp>

/// Put your tokenizer here; this one gives bytes. It runs on the loader's threads, several at once.
wds::Value tokenize(const wds::Value& caption) {
  constexpr std::size_t longest = 77;
  std::vector<std::int64_t> tokens;
  for (const unsigned char byte : caption.text().substr(0, longest)) tokens.push_back(byte + 1);
  return wds::Array::of(tokens);
}

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: captions SHARDS");
  const auto pairs = wds::dataset(argv[1], {.shuffle = 1000, .split = wds::Split::even})
                         .fields({"jpg;png;webp", "txt"})
                         .decode(wds::image::random_resized_crop("jpg", 224, {.scale = {0.9, 1}, .flip = 0}))
                         .map_dict({{"txt", tokenize}})
                         .batched(32, wds::Padding{{"txt"}});

  // A broken sample makes its batch one row shorter, so that all ranks still take equal steps.
  wds::Loader loader(pairs, {.on_error = wds::OnError::skip});
  std::int64_t samples = 0;
  std::int64_t tokens = 0;
  for (const wds::Batch& batch : loader) {
    const auto lengths = batch["txt.length"].array().values<std::int64_t>();
    for (std::size_t row = 0; row < batch.real_size(); ++row) {
      ++samples;
      tokens += lengths[row];
    }
  }
  std::cout << samples << " pairs with " << tokens << " tokens; " << loader.skipped().samples << " skipped\n";
} catch (const std::exception& error) {
  std::cerr << "captions: " << error.what() << "\n";
  return 1;
}
