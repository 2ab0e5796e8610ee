#include "cli/even_shards.hpp"

#include <algorithm>

#include "format/archive_writer.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {
namespace {

bool shard_exists(const OutputFlags& flags, std::uint64_t number) {
  const auto path = local_path(ShardWriter(flags.pattern, flags.writer).name(number));
  return path && std::filesystem::exists(*path);
}

void refuse_existing(const OutputFlags& flags, std::uint64_t shards) {
  for (std::uint64_t number = 0; number < shards && !flags.writer.write.overwrite; ++number) {
    if (shard_exists(flags, number))
      throw IoError(shown(ShardWriter(flags.pattern).name(number)) +
                    " exists; choose another pattern, or add --overwrite");
  }
}

/// One spelling for each place that a shard can be written to. A link in the last component is not
/// followed, since writing replaces the link itself.
std::string place_of(const std::string& url) {
  const auto path = local_path(url);
  if (!path) return redacted(url);
  const std::filesystem::path absolute = std::filesystem::absolute(*path);
  return std::filesystem::weakly_canonical(absolute.parent_path()) / absolute.filename();
}

/// Shards are replaced one by one, so a run that stopped halfway would have destroyed part of its input.
void refuse_replacing_input(const OutputFlags& flags, const std::vector<std::string>& inputs) {
  const ShardWriter names(flags.pattern);
  if (!has_siblings(names.name(0))) return;
  const std::string ones = place_of(names.name(1'111'111'111'111'111'111));
  const std::string twos = place_of(names.name(2'222'222'222'222'222'222));
  const auto number_starts = static_cast<std::size_t>(std::ranges::mismatch(ones, twos).in1 - ones.begin());
  const auto is_output = [&](const std::string& place) {
    if (place.compare(0, number_starts, ones, 0, number_starts) != 0) return false;
    for (std::size_t digits = 1; number_starts + digits <= place.size(); ++digits) {
      const auto number = parse_number<std::uint64_t>(std::string_view(place).substr(number_starts, digits));
      if (!number) break;
      if (place_of(names.name(*number)) == place) return true;
    }
    return false;
  };
  for (const std::string& input : inputs) {
    const auto path = local_path(input);
    if (is_output(place_of(input)) ||
        (path && is_output(std::filesystem::weakly_canonical(place_of(input))))) {
      throw UsageError(shown(input) +
                       " is an input, and the pattern names it too, so an interrupted run would lose data; "
                       "write to another folder or name, and delete the input afterwards");
    }
  }
}

}  // namespace

void prepare_output(const OutputFlags& flags, const std::vector<std::string>& inputs) {
  if (flags.writer.write.overwrite) refuse_replacing_input(flags, inputs);
  refuse_existing(flags, 1);
  const std::filesystem::path first =
      local_path(ShardWriter(flags.pattern, flags.writer).name(0)).value_or("");
  if (first.has_parent_path()) std::filesystem::create_directories(first.parent_path());
}

void write_even_shards(const Inventory& inventory, const std::function<Sample(std::uint64_t)>& sample_at,
                       const OutputFlags& flags) {
  if (inventory.samples == 0) throw DataError("there are no samples to write; check the input");
  const std::uint64_t most_bytes = flags.writer.max_bytes;
  // A shard may run one sample past its share, and has an end marker.
  const std::uint64_t room =
      inventory.bytes + 1024 <= most_bytes
          ? most_bytes
          : std::max(most_bytes / 2 + 1, most_bytes - std::min(most_bytes, inventory.largest + 1024));
  const std::uint64_t by_count = (inventory.samples - 1) / flags.writer.max_samples + 1;
  const std::uint64_t by_bytes = std::min(inventory.samples, (inventory.bytes - 1) / room + 1);
  const std::uint64_t shards = std::max(by_count, by_bytes);
  refuse_existing(flags, shards);

  ShardWriterOptions options = flags.writer;
  std::vector<Shard> written;
  options.on_shard = [&](const Shard& shard) { written.push_back(shard); };
  ShardWriter writer(flags.pattern, options);
  std::optional<Progress> progress(std::in_place, "writing", inventory.samples);
  const std::uint64_t total = by_bytes > by_count ? inventory.bytes : inventory.samples;
  std::uint64_t done = 0;
  std::uint64_t boundary = 1;
  std::string last_key;
  for (std::uint64_t i = 0; i < inventory.samples; ++i) {
    const Sample sample = sample_at(flags.shuffle ? permute(i, inventory.samples, flags.seed) : i);
    if (std::exchange(last_key, sample.key) == sample.key)
      writer.close();  // neighbours with one key would merge
    writer.write(sample);
    done += by_bytes > by_count ? bytes_in_tar(sample) : 1;
    for (; boundary < shards && done >= total / shards * boundary + total % shards * boundary / shards;
         ++boundary)
      writer.close();
    progress->advance();
  }
  writer.close();
  progress.reset();
  for (const Shard& shard : written) {
    print(cat(shown(shard.url), ": ", shard.count.value_or(0), " samples, ",
              readable_bytes(static_cast<double>(shard.bytes.value_or(0)))));
  }
  if (shard_exists(flags, written.size())) {
    warn(shown(writer.name(written.size())) +
         " and any later shards are left from before; delete them and run 'wds index', or they will be read "
         "too");
  }
}

}  // namespace wds::cli
