#pragma once

#include <algorithm>
#include <string>
#include <vector>

#include "core/text.hpp"
#include "support/system.hpp"
#include "wds/pipeline/loader.hpp"
#include "wds/pipeline/sources.hpp"

/// Shards made without the library's writer, and ways to look at what a pipeline gives.
namespace test {

using wds::cat;
using Keys = std::vector<std::string>;

struct Member {
  std::string name;
  std::string content{};
  char type = '0';
  std::string link{};
};

/// A ustar header that announces `size` bytes.
std::string tar_header(const Member& member, std::uint64_t size);

/// A tar, with its end marker unless `ended` is false.
std::string tar_of(const std::vector<Member>& members, bool ended = true);

/// A shard whose sample i has the key "<prefix>-<i>", i in "cls", and the key and `filler` dots in "txt".
std::string numbered_tar(const std::string& prefix, std::size_t samples, std::size_t filler = 0);

/// Such shards, "s0.tar" and so on, with the prefixes "0", "1" and so on, in a folder of their own.
struct Dataset {
  explicit Dataset(const std::vector<std::size_t>& sizes, std::size_t filler = 0);

  TempFolder folder;
  Keys paths;
  Keys keys;  ///< In stored order.
};

/// A sample's key, with a star if it is padding; a batch's, joined by spaces; or a string as it is.
std::string label_of(const wds::Sample& sample);
std::string label_of(const wds::Batch& batch);
inline std::string label_of(const std::string& text) { return text; }

template <class T>
Keys labels(wds::Epoch<T> epoch) {
  Keys found;
  for (const T& item : epoch) found.push_back(label_of(item));
  return found;
}

template <class T>
Keys labels(const wds::Pipeline<T>& pipeline, const wds::LoaderOptions& options = {},
            std::uint64_t epoch = 0) {
  return labels(wds::Loader(pipeline, options).epoch(epoch));
}

/// What came before an error, and the error's message.
struct Reading {
  Keys keys;
  std::string error = "(no error)";
};
Reading read_until_error(const wds::Pipeline<wds::Sample>& pipeline, const wds::LoaderOptions& options = {});

/// All samples of some shards, in stored order.
std::vector<wds::Sample> samples_of(const wds::Shards& shards, const wds::ReadOptions& read = {},
                                    const wds::LoaderOptions& options = {});

inline wds::LoaderOptions as_rank(unsigned rank, unsigned world_size, std::uint64_t seed = 0) {
  return {.seed = seed, .rank = rank, .world_size = world_size, .threads = 2};
}

inline Keys sorted(Keys keys) {
  std::sort(keys.begin(), keys.end());
  return keys;
}

inline Keys operator+(Keys first, const Keys& second) {
  first.insert(first.end(), second.begin(), second.end());
  return first;
}

/// The words in labels, which for batches are their samples' labels.
Keys words(const Keys& labels);

Keys without_padding(Keys keys);

}  // namespace test
