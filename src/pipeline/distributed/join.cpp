#include "wds/pipeline/join.hpp"

#include <array>
#include <bit>
#include <cstring>
#include <map>
#include <nlohmann/json.hpp>
#include <numeric>

#include "core/text.hpp"
#include "pipeline/distributed/agreement.hpp"
#include "wds/core/error.hpp"
#include "wds/core/warning.hpp"

namespace wds {
namespace {

/// Rank `from`'s text, on every rank. A sum to which the others add zeros is a broadcast.
std::string broadcast_text(Group& group, unsigned from, const std::string& text) {
  std::int64_t size = group.rank() == from ? static_cast<std::int64_t>(text.size()) : 0;
  group.sum({&size, 1});
  std::vector<std::int64_t> words(static_cast<std::size_t>(size) / sizeof size + 1);
  if (group.rank() == from) std::memcpy(words.data(), text.data(), text.size());
  group.sum(words);
  return {reinterpret_cast<const char*>(words.data()), static_cast<std::size_t>(size)};
}

std::vector<std::int64_t> gather_numbers(Group& group, std::uint64_t number) {
  std::vector<std::int64_t> numbers(group.size());
  numbers.at(group.rank()) = static_cast<std::int64_t>(number);
  group.sum(numbers);
  return numbers;
}

/// Every rank's value, as an array.
nlohmann::json gather_json(Group& group, const nlohmann::json& value) {
  const std::string own =
      cat(group.rank() == 0 ? "[" : ",", value.dump(), group.rank() + 1 == group.size() ? "]" : "");
  const auto sizes = gather_numbers(group, own.size());
  const auto before = [&](unsigned rank) {
    return static_cast<std::size_t>(std::reduce(sizes.begin(), sizes.begin() + rank));
  };
  std::vector<std::int64_t> words(before(group.size()) / sizeof(std::int64_t) + 1);
  char* text = reinterpret_cast<char*>(words.data());
  own.copy(text + before(group.rank()), own.size());
  group.sum(words);
  return nlohmann::json::parse(text, text + before(group.size()));
}

std::string message_of(const std::exception_ptr& failure) {
  try {
    std::rethrow_exception(failure);
  } catch (const std::exception& error) {
    return error.what();
  } catch (...) {
    return "an exception of unknown type";
  }
}

/// Called by all ranks once any has failed: that one rethrows, and the others say why they stop.
[[noreturn]] void fail_together(Group& group, const std::exception_ptr& failure) {
  const auto failed = gather_numbers(group, failure ? 1 : 0);
  const auto first = static_cast<unsigned>(std::find(failed.begin(), failed.end(), 1) - failed.begin());
  const std::string message = broadcast_text(group, first, failure ? message_of(failure) : "");
  if (failure) std::rethrow_exception(failure);
  throw GroupError(cat("rank ", first, " failed, so this one stops too: ", message));
}

void require_same_facts(Group& group, const std::vector<std::pair<std::string, std::string>>& facts) {
  for (const auto& [name, value] : facts) {
    const auto hashes = gather_numbers(group, hash_of(value));
    const auto odd =
        std::find_if(hashes.begin(), hashes.end(), [&](std::int64_t hash) { return hash != hashes[0]; });
    if (odd == hashes.end()) continue;
    const auto other = static_cast<unsigned>(odd - hashes.begin());
    const std::string first_value = broadcast_text(group, 0, value);
    throw GroupError(detail::disagreement(name, 0, first_value, other, broadcast_text(group, other, value)));
  }
}

/// Each rank of the loaders must be there, and as often as every other.
void require_all_ranks(Group& group, const RankInfo& own, unsigned declared) {
  const auto ranks = gather_numbers(group, own.rank);
  const auto replicas = static_cast<unsigned>(std::ranges::max(gather_numbers(group, declared)));
  std::map<std::int64_t, std::vector<std::size_t>> holders;
  for (std::size_t process = 0; process < ranks.size(); ++process) holders[ranks[process]].push_back(process);
  const auto& [rank, most] =
      *std::ranges::max_element(holders, {}, [](const auto& entry) { return entry.second.size(); });
  const bool is_even = holders.size() == own.world_size && most.size() * own.world_size == group.size();
  // A world size of 1 on every process is far more often a launcher's variable that was not found.
  if (most.size() > 1 && (!is_even || (most.size() != replicas && (replicas > 1 || own.world_size == 1)))) {
    throw GroupError(cat("processes ", most[0], " and ", most[1], " of the group both load as rank ", rank,
                         " of ", own.world_size,
                         ", and would read the same data; give each loader its own rank, or for model "
                         "parallelism give every rank to as many processes as the option replicas says"));
  }
  if (!is_even) {
    throw GroupError(cat("the loaders split the data for a world size of ", own.world_size,
                         ", but the group has ", group.size(),
                         " ranks, so some would go unread; give the loaders the group's size"));
  }
  if (most.size() > replicas && group.rank() == 0) {
    warn(cat("every rank of the loaders is held by ", most.size(),
             " processes, which get the same data; if that is "
             "meant, as in model parallelism, set the loader's option replicas to ",
             most.size()));
  }
}

/// A rank that has run out under `Join` may lie behind the others. Any other difference would end in a hang.
void require_same_position(Group& group, const LoaderBase& loader, std::uint64_t epoch) {
  const bool resumes = loader.resumes_in(epoch);
  const auto positions = gather_numbers(group, resumes ? loader.position() : 0);
  const auto finished = gather_numbers(group, resumes && loader.finished() ? 1 : 0);
  const auto furthest = std::max_element(positions.begin(), positions.end());
  for (std::size_t rank = 0; rank < positions.size(); ++rank) {
    if (positions[rank] == *furthest || finished[rank] != 0) continue;
    throw GroupError(cat("the ranks disagree on the position: rank ", rank, " goes on at step ",
                         positions[rank], " and rank ", furthest - positions.begin(), " at step ", *furthest,
                         "; resume all of them from one checkpoint"));
  }
}

}  // namespace

void check_agreement(const LoaderBase& loader, std::uint64_t epoch, Group& group) {
  std::vector<std::pair<std::string, std::string>> facts;
  std::exception_ptr failure;
  try {
    facts = {{"epoch", cat(epoch)}, {"world size", cat(loader.rank().world_size)}};
    for (auto& fact : loader.identity()) facts.push_back(std::move(fact));
  } catch (...) {
    failure = std::current_exception();
  }
  std::int64_t failures = failure ? 1 : 0;
  group.sum({&failures, 1});
  if (failures > 0) fail_together(group, failure);
  require_same_facts(group, facts);
  require_all_ranks(group, loader.rank(), loader.replicas());
  require_same_position(group, loader, epoch);
}

nlohmann::json gather_states(const LoaderBase& loader, Group& group) {
  return detail::gather_given_states(loader.state(), group);
}

nlohmann::json detail::gather_given_states(nlohmann::json own, Group& group) {
  constexpr std::size_t long_listing = 1000;
  if (const unsigned world_size = own["world_size"]; group.size() < world_size) {
    throw UsageError(cat("the loader is one of ", world_size, " ranks, but the group has ", group.size(),
                         ", so some states would be missing; connect all ranks in a process group "
                         "first, or save each rank's state by itself"));
  }
  // The listing of shards is the same in every state, so one copy of a long one is enough.
  for (nlohmann::json& source : own["sources"]) {
    if (own["rank"] != 0 && source.value("listing", "").size() > long_listing) source.erase("listing");
  }
  const auto ranks = gather_numbers(group, own["rank"]);
  const bool is_replica = std::ranges::find(ranks, ranks[group.rank()]) - ranks.begin() < group.rank();
  nlohmann::json states = gather_json(group, is_replica ? nlohmann::json() : own);
  states.erase(std::remove(states.begin(), states.end(), nullptr), states.end());
  return states;
}

Metrics sum_metrics(const Metrics& own, Group& group) {
  nlohmann::json bits = nlohmann::json::object();  // JSON's own numbers have no NaN
  for (const auto& [name, value] : own) bits[name] = std::bit_cast<std::uint64_t>(value);
  Metrics sums;
  for (const nlohmann::json& theirs : gather_json(group, bits)) {
    for (const auto& entry : theirs.items())
      sums[entry.key()] += std::bit_cast<double>(entry.value().get<std::uint64_t>());
  }
  return sums;
}

std::optional<std::size_t> detail::agree_on_step(Group& group, JoinUntil until,
                                                 std::optional<std::size_t> samples,
                                                 const std::exception_ptr& failure) {
  std::array<std::int64_t, 3> sums{samples ? 1 : 0, static_cast<std::int64_t>(samples.value_or(0)),
                                   failure ? 1 : 0};
  group.sum(sums);
  const auto [active, total, failures] = sums;
  if (failures > 0) fail_together(group, failure);
  if (active == 0 || (until == JoinUntil::first && active < group.size())) return std::nullopt;
  return static_cast<std::size_t>(total);
}

}  // namespace wds
