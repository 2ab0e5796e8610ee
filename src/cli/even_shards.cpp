#include "cli/even_shards.hpp"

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

}  // namespace

void prepare_output(const OutputFlags& flags) {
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
