// A stage of our own that gives each sample several times, as repeated augmentation does: custom_stage SHARDS
// It has only next(), and resumes all the same.

#include <iostream>
#include <wds/wds.hpp>

class Echo {
 public:
  Echo(wds::Upstream<wds::Sample> input, int times) : input_(std::move(input)), times_(times) {}

  std::optional<wds::Sample> next() {
    if (given_++ % times_ == 0) current_ = input_.next();
    return current_;
  }

 private:
  wds::Upstream<wds::Sample> input_;
  std::uint64_t times_;
  std::uint64_t given_ = 0;
  std::optional<wds::Sample> current_;
};

int main(int argc, char** argv) try {
  if (argc != 2) throw std::runtime_error("usage: custom_stage SHARDS");
  const auto twice = wds::dataset(argv[1]).stage(
      "echo",
      [](wds::Upstream<wds::Sample> input, const wds::Context&) { return Echo(std::move(input), 2); });

  wds::Loader first(twice);
  for (const wds::Sample& sample : first) {
    std::cout << sample.key << " ";
    if (first.position() == 3) break;
  }
  std::cout << "|";
  wds::Loader second(twice);
  second.resume(first.state());
  for (const wds::Sample& sample : second) std::cout << " " << sample.key;
  std::cout << "\n";
} catch (const std::exception& error) {
  std::cerr << "custom_stage: " << error.what() << "\n";
  return 1;
}
