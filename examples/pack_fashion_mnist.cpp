// Writes Fashion-MNIST (Xiao, Rasul and Vollgraf, Zalando Research, 2017; MIT licence) as shards of PNGs:
// seven of unequal size for training, and two for testing.

#include <fstream>
#include <iostream>
#include <sstream>
#include <wds/image.hpp>
#include <wds/wds.hpp>

/// The items of a gzipped IDX file, after its header.
wds::Bytes read_items(const std::string& path, std::size_t header) {
  std::ostringstream packed;
  if (!(packed << std::ifstream(path, std::ios::binary).rdbuf()))
    throw wds::IoError(path + ": cannot be read");
  wds::Sample file{.key = path, .fields = {{"gz.gz", wds::Bytes::copy_of(packed.str())}}};
  wds::decode(file);
  const wds::Bytes& content = file["gz.gz"].bytes();
  return content.slice(header, content.size() - header);
}

void pack(const std::string& source, const std::string& pattern, const std::vector<std::size_t>& sizes) {
  constexpr std::size_t side = 28;
  const wds::Bytes images = read_items(source + "-images-idx3-ubyte.gz", 16);
  const wds::Bytes labels = read_items(source + "-labels-idx1-ubyte.gz", 8);
  wds::ShardWriter writer(pattern, {.write = {.encoders = wds::image::encoders(), .overwrite = true}});
  std::size_t i = 0;
  for (const std::size_t size : sizes) {
    for (const std::size_t end = i + size; i < end; ++i) {
      const wds::Array image(wds::DType::uint8, {side, side}, images.slice(i * side * side, side * side));
      const int label = std::to_integer<int>(labels.slice(i, 1).span()[0]);
      writer.write({.key = std::to_string(i), .fields = {{"png", image}, {"cls", label}}});
    }
    writer.close();
  }
}

int main(int argc, char** argv) try {
  if (argc != 3) {
    std::cerr << "usage: pack_fashion_mnist IDX_FOLDER SHARD_FOLDER\n";
    return 2;
  }
  const std::string source = argv[1];
  const std::string target = argv[2];
  pack(source + "/train", target + "/train-%d.tar", {12'000, 4'000, 9'500, 7'000, 14'000, 5'500, 8'000});
  pack(source + "/t10k", target + "/test-%d.tar", {5'000, 5'000});
} catch (const std::exception& error) {
  std::cerr << "pack_fashion_mnist: " << error.what() << "\n";
  return 1;
}
