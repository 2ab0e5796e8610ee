#include "wds/format/index.hpp"

#include "cli/commands.hpp"
#include "core/text.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/progress.hpp"

namespace wds::cli {

int index(const IndexFlags& flags) {
  std::optional<Progress> progress;
  const auto advance = [&](std::size_t /*done*/, std::size_t total) {
    (progress ? *progress : progress.emplace("shards", total)).advance();
  };
  const auto written = write_index(
      flags.source.shards(),
      {flags.output, flags.source.threads, flags.source.allow_missing_end_marker, advance, flags.source.io});
  progress.reset();
  for (const WrittenIndex& index : written)
    print(cat(printable(index.path.string()), ": ", index.samples, " samples in ", index.shards, " shards"));
  return 0;
}

}  // namespace wds::cli
