#include "pipeline/plan/stage.hpp"

#include "core/text.hpp"
#include "pipeline/plan/chain.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

std::string describe(const Identity& identity) {
  std::vector<std::string> settings;
  for (const auto& [name, value] : identity.items()) {
    const std::string text = value.is_string() ? value.get<std::string>() : value.dump();
    if (name == "stage" || value.empty() || value == false || text.empty()) continue;
    settings.push_back(value == true ? name : identity.size() == 2 ? text : cat(name, "=", text));
  }
  return printable(cat(identity.value("stage", ""), settings.empty() ? "" : cat("(", join(settings), ")")));
}

void Stage::add_to(Chain& chain, std::span<const StagePtr> earlier) const {
  chain.build(earlier);
  chain.append(shared_from_this());
}

std::string Stage::name(const Facts& facts) const {
  const Identity own = identity(facts);
  return own.is_null() ? kind : describe(own);
}

void require_positive(const char* stage, std::uint64_t number) {
  if (number == 0) throw UsageError(cat(stage, "(0) would give nothing; pass 1 or more"));
}

}  // namespace wds::detail
