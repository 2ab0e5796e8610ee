#include "support/shards.hpp"

#include <numeric>

#include "wds/core/error.hpp"

namespace test {

std::string tar_header(const Member& member, std::uint64_t size) {
  std::string header(512, '\0');
  const auto put = [&](std::size_t at, std::string_view text) { header.replace(at, text.size(), text); };
  const auto put_octal = [&](std::size_t at, std::size_t digits, std::uint64_t number) {
    for (; digits > 0; number /= 8) header[at + --digits] = static_cast<char>('0' + number % 8);
  };
  put(0, member.name);
  put_octal(100, 7, 0644);
  put_octal(108, 7, 0);
  put_octal(116, 7, 0);
  put_octal(124, 11, size);
  if (size >> 33U != 0) {  // GNU's base 256
    for (std::size_t i = 0; i < 12; ++i)
      header[135 - i] = static_cast<char>(i < 8 ? size >> (8 * i) : i == 11 ? 0x80 : 0);
  }
  put_octal(136, 11, 0);
  put(148, "        ");
  header[156] = member.type;
  put(157, member.link);
  put(257, "ustar");
  put(263, "00");
  put_octal(148, 7, std::accumulate(header.begin(), header.end(), 0U, [](unsigned sum, char c) {
              return sum + static_cast<unsigned char>(c);
            }));
  return header;
}

std::string tar_of(const std::vector<Member>& members, bool ended) {
  std::string tar;
  for (const Member& member : members) {
    tar += tar_header(member, member.content.size()) + member.content;
    tar.resize((tar.size() + 511) / 512 * 512);
  }
  return tar.append(ended ? 1024 : 0, '\0');
}

std::string numbered_tar(const std::string& prefix, std::size_t samples, std::size_t filler) {
  std::vector<Member> members;
  for (std::size_t i = 0; i < samples; ++i) {
    const std::string key = cat(prefix, "-", i);
    members.push_back({key + ".cls", cat(i)});
    members.push_back({key + ".txt", key + std::string(filler, '.')});
  }
  return tar_of(members);
}

Dataset::Dataset(const std::vector<std::size_t>& sizes, std::size_t filler) {
  for (std::size_t shard = 0; shard < sizes.size(); ++shard) {
    paths.push_back(folder.write(cat("s", shard, ".tar"), numbered_tar(cat(shard), sizes[shard], filler)));
    for (std::size_t i = 0; i < sizes[shard]; ++i) keys.push_back(cat(shard, "-", i));
  }
}

std::string label_of(const wds::Sample& sample) { return sample.padding ? sample.key + "*" : sample.key; }

std::string label_of(const wds::Batch& batch) {
  Keys parts;
  for (std::size_t i = 0; i < batch.size(); ++i) parts.push_back(label_of(batch.sample(i)));
  return wds::join(parts, " ");
}

Reading read_until_error(const wds::Pipeline<wds::Sample>& pipeline, const wds::LoaderOptions& options) {
  Reading reading;
  try {
    for (const wds::Sample& sample : wds::Loader(pipeline, options)) reading.keys.push_back(label_of(sample));
  } catch (const wds::Error& error) {
    reading.error = error.what();
  }
  return reading;
}

std::vector<wds::Sample> samples_of(const wds::Shards& shards, const wds::ReadOptions& read,
                                    const wds::LoaderOptions& options) {
  std::vector<wds::Sample> samples;
  for (wds::Sample& sample : wds::Loader(wds::shard_list(shards).read_samples(read), options))
    samples.push_back(std::move(sample));
  return samples;
}

Keys words(const Keys& labels) {
  Keys all;
  for (const std::string& label : labels) {
    for (const std::string_view word : wds::split(label, ' ')) all.emplace_back(word);
  }
  return all;
}

Keys without_padding(Keys keys) {
  std::erase_if(keys, [](const std::string& key) { return key.ends_with('*'); });
  return keys;
}

}  // namespace test
