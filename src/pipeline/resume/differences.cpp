#include "pipeline/resume/differences.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/resume/shard_listing.hpp"
#include "pipeline/runtime/periods.hpp"

namespace wds::detail {
namespace {

/// A description has spaces between its stages, and inside their brackets.
std::vector<std::string> stages_in(const std::string& description) {
  std::vector<std::string> stages(1);
  int depth = 0;
  for (const char letter : description) {
    depth += letter == '(' ? 1 : letter == ')' ? -1 : 0;
    if (letter == ' ' && depth <= 0) stages.emplace_back();
    if (letter != ' ' || depth > 0) stages.back() += letter;
  }
  return stages;
}

SourceOutline digests_of(const std::shared_ptr<const ShardList>& list) {
  const ShardIdentity identity = identify({list});
  return {identity.names, identity.places, identity.counts, identity.sizes, identity.contents, ""};
}

bool may_be_same(const SourceOutline& saved, const SourceOutline& own) {
  const auto agree = [&](std::string SourceOutline::*digest) {
    return (saved.*digest).empty() || (own.*digest).empty() || saved.*digest == own.*digest;
  };
  return saved.names == own.names && agree(&SourceOutline::places) && agree(&SourceOutline::counts) &&
         agree(&SourceOutline::sizes) && agree(&SourceOutline::contents);
}

/// How messages name a source, whose own name is its path and a number.
std::string source_in_words(const std::string& name, std::size_t sources) {
  if (sources == 1) return "the dataset";
  const std::size_t slash = name.rfind('/');
  return "the source " + (slash == std::string::npos ? name : quote(name.substr(0, slash)));
}

void compare_shards(const std::string& name, const SourceOutline& saved, const JobIdentity& job,
                    const ShardList& shards, Differences& found) {
  const SourceOutline& own = job.outline.sources.at(name);
  if (may_be_same(saved, own)) return;
  const std::string source = source_in_words(name, job.outline.sources.size());
  const auto runs = find_listed(saved.listing, shards);
  std::optional<ShardList> old = runs ? part_of(shards, *runs, false) : std::nullopt;
  const std::size_t added = old ? shards.size() - old->size() : 0;
  if (!old || old->empty() ||
      !may_be_same(saved, digests_of(std::make_shared<const ShardList>(std::move(*old))))) {
    found.obstacle = cat("some shards of ", source, " have been removed, reordered or rewritten: it had ",
                         printable(saved.names), ", and now has ", own.names, "; shards may only be added");
    return;
  }
  found.added_shards[name] = runs.value();
  found.sentences.push_back(cat(source, " has gained ", added, added == 1 ? " shard" : " shards"));
}

void compare_mixtures(const Settings& saved, const Settings& own, std::vector<std::string>& sentences) {
  const std::size_t known = sentences.size();
  for (std::size_t i = 0; i < own.names.size(); ++i) {
    const std::size_t old = std::ranges::find(saved.names, own.names[i]) - saved.names.begin();
    if (old == saved.names.size()) {
      sentences.push_back(cat("the source ", quote(own.names[i]), " has been added"));
    } else if (old < saved.weights.size() && i < own.weights.size() && saved.weights[old] != own.weights[i]) {
      sentences.push_back(cat("the weight of the source ", quote(own.names[i]), " has changed from ",
                              saved.weights[old], " to ", own.weights[i]));
    }
  }
  for (const std::string& name : saved.names) {
    if (std::ranges::count(own.names, name) == 0)
      sentences.push_back(cat("the source ", quote(name), " has been removed"));
  }
  if (sentences.size() == known) sentences.emplace_back("the sources of a mixture are in another order");
}

}  // namespace

Outline outline_of(const Program& program, const ShardLists& lists, unsigned world_size) {
  Outline outline{program.outlines};
  for (const Node& node : program.nodes) {
    if (!node.spec.outline.empty()) outline.stages[node.name()] = settings_of(node, world_size);
  }
  for (std::size_t i = 0; i < lists.size(); ++i) {
    SourceOutline& source = outline.sources[program.facts().sources[i]->name] = digests_of(lists[i]);
    source.listing = listing_of(*lists[i]);
  }
  return outline;
}

Outline outline_with_retired(const std::vector<State>& states) {
  // Gathered states hold long listings only once.
  const auto has_listings = [](const State& state) {
    return std::ranges::none_of(state.job.outline.sources,
                                [](const auto& source) { return source.second.listing.empty(); });
  };
  const auto found = std::ranges::find_if(states, has_listings);
  const State& state = found != states.end() ? *found : states[0];
  Outline outline = state.job.outline;
  if (!state.progress.changes) return outline;
  const Outline& retired = state.progress.changes->retired;
  outline.chains.insert(retired.chains.begin(), retired.chains.end());
  outline.stages.insert(retired.stages.begin(), retired.stages.end());
  outline.sources.insert(retired.sources.begin(), retired.sources.end());
  return outline;
}

Differences differences_from(const Outline& saved, const JobIdentity& job, const Program& program,
                             const ShardLists& lists) {
  Differences found;
  for (const auto& [path, chain] : job.outline.chains) {
    const auto old = saved.chains.find(path);
    if (old == saved.chains.end() || old->second == chain) continue;
    found.obstacle =
        cat("the state was saved with another pipeline: ", difference_between(old->second, chain));
    return found;
  }
  for (const Node& node : program.nodes) {
    const auto old = saved.stages.find(node.name());
    if (node.spec.outline.empty() || old == saved.stages.end()) continue;
    const Settings& own = job.outline.stages.at(node.name());
    if (old->second == own) continue;
    found.stages.push_back(&node);
    if (node.spec.role == Role::mix) {
      compare_mixtures(old->second, own, found.sentences);
    } else if (node.spec.makes_batches || node.spec.role == Role::with_epoch) {
      found.sentences.push_back(cat(node.spec.makes_batches ? "the batch size" : "the epoch's length",
                                    node.number_is_shared_out ? " over all ranks" : "", " has changed from ",
                                    old->second.number, " to ", own.number));
    }
  }
  for (std::size_t i = 0; i < lists.size(); ++i) {
    const std::string& name = program.facts().sources[i]->name;
    if (const auto old = saved.sources.find(name); old != saved.sources.end())
      compare_shards(name, old->second, job, *lists[i], found);
  }
  return found;
}

std::string difference_between(const std::string& saved, const std::string& own) {
  const std::vector<std::string> before = stages_in(saved);
  const std::vector<std::string> now = stages_in(own);
  const auto [first_before, first_now] = std::ranges::mismatch(before, now);
  const auto [last_before, last_now] =
      std::mismatch(before.rbegin(), std::make_reverse_iterator(first_before), now.rbegin(),
                    std::make_reverse_iterator(first_now));
  const std::string had = printable(join(std::span(first_before, last_before.base()), " "));
  const std::string has = join(std::span(first_now, last_now.base()), " ");
  if (had.empty()) return cat("this loader has ", has, ", which the state lacks");
  return has.empty() ? cat("it has ", had, ", which this loader lacks")
                     : cat("it has ", had, " where this loader has ", has);
}

}  // namespace wds::detail
