#include "cli/commands.hpp"
#include "core/text.hpp"
#include "io/url.hpp"
#include "wds/core/error.hpp"
#include "wds/views/table.hpp"

namespace wds::cli {

int view(const ViewFlags& flags) {
  if (flags.only.empty() && flags.without.empty() && flags.weights.empty())
    throw UsageError("a view needs a file of keys; give --only, --without or --weights");
  const KeyOptions options{.ignore_missing = flags.ignore_missing};
  Shards shards = flags.source.shards();
  if (!flags.only.empty()) shards = shards.only(key_file(flags.only), options);
  if (!flags.without.empty()) shards = shards.without(key_file(flags.without), options);
  if (!flags.weights.empty()) shards = shards.weighted(key_file(flags.weights), options);
  shards.save(flags.output, flags.source.io);
  print(cat(shown(flags.output), ": ", shards.count(flags.source.io), " samples in each pass, of ",
            flags.source.shards().count(flags.source.io)));
  return 0;
}

}  // namespace wds::cli
