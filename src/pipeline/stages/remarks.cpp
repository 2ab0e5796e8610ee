#include "core/text.hpp"
#include "pipeline/stages/remark.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

Step replicated_step() {
  return step_of(Remark({}, [](Facts& facts) {
    if (facts.partition.ranks == Partition::Ranks::same) facts.partition.ranks = Partition::Ranks::replicated;
  }));
}

Step uneven_steps_step() {
  return step_of(Remark({}, [](Facts& facts) { facts.uneven_steps_accepted = true; }));
}

Step named_step(const std::string& name) {
  if (name.empty() || name.find('/') != std::string::npos || printable(name) != name ||
      parse_number<std::uint64_t>(name))
    throw UsageError(
        cat("a source cannot be named ", quote(name), "; use plain text with no slash, and no mere number"));
  return step_of(Remark({{"stage", "named"}, {"name", name}}, [name](Facts& facts) { facts.name = name; }));
}

}  // namespace wds::detail
