// Prints each sample's key and fields: read SHARDS

#include <iostream>
#include <wds/wds.hpp>

int main(int argc, char** argv) try {
  for (const wds::Sample& sample : wds::Loader(wds::dataset(argc > 1 ? argv[1] : "-").decode())) {
    std::cout << sample.place() << "\n";
    for (const auto& [name, value] : sample.fields)
      std::cout << "  " << std::quoted(name) << ": " << value.describe() << "\n";
  }
} catch (const std::exception& error) {
  std::cerr << "read: " << error.what() << "\n";
  return 1;
}
