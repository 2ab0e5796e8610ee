// Rows of tokens from a mix of two text datasets. It links neither OpenCV nor libtorch: tokens WEB BOOKS

#include <iostream>
#include <wds/wds.hpp>

/// Put your tokenizer here; this one gives bytes.
void tokenize(wds::Sample& sample) {
  std::vector<std::int32_t> tokens;
  for (const unsigned char byte : sample["txt"].text()) tokens.push_back(byte);
  sample.fields = {{"tokens", wds::Array::of(tokens)}};
}

int main(int argc, char** argv) try {
  if (argc != 3) throw std::runtime_error("usage: tokens WEB_SHARDS BOOK_SHARDS");
  const auto documents = [](const char* shards) {
    return wds::dataset(shards, {.shuffle = 1000}).fields({"txt"});
  };

  // The number of rows depends on the data, so with_epoch gives all ranks the same number of steps.
  const auto batches =
      wds::mix({documents(argv[1]), documents(argv[2])}, {0.8, 0.2}, wds::WhenExhausted::repeat)
          .decode()
          .map(tokenize)
          .packed("tokens", 512, {.separator = 256})
          .batched(8)
          .with_epoch(20);
  std::size_t tokens = 0;
  for (const wds::Batch& batch : wds::Loader(batches)) tokens += batch["tokens"].array().size();
  std::cout << tokens << " tokens\n";
} catch (const std::exception& error) {
  std::cerr << "tokens: " << error.what() << "\n";
  return 1;
}
