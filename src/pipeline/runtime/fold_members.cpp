#include "pipeline/runtime/fold_members.hpp"

#include "io/url.hpp"
#include "pipeline/runtime/resources.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {

std::shared_ptr<const FoldMembers::Marks> FoldMembers::marks_of(const Shard& shard, const Scope& scope) {
  std::unique_lock lock(mutex_);
  if (const auto found = by_url_.find(shard.url); found != by_url_.end()) return found->second;
  lock.unlock();
  if (shard.count != 0 && !has_offsets(shard)) return nullptr;
  const auto marks = std::make_shared<Marks>();
  if (shard.count != 0) {
    Opener opener(scope.resources->options.io, scope.stop);
    for (const std::uint64_t hash : OffsetTable(opener, shard).key_hashes()) {
      if (hash == 0) return nullptr;
      marks->is_member.push_back(
          std::ranges::all_of(folds_, [&](const Fold& fold) { return fold.keeps(hash); }));
      marks->members += marks->is_member.back() ? 1 : 0;
    }
  }
  lock.lock();
  return by_url_[shard.url] = marks;
}

std::optional<std::uint64_t> FoldMembers::count_in(const Shard& piece, const Scope& scope) {
  const auto marks = marks_of(piece, scope);
  if (!marks) return std::nullopt;
  return piece.begin == 0 && !piece.end ? marks->members : list_in(piece, scope).size();
}

std::vector<std::uint64_t> FoldMembers::list_in(const Shard& piece, const Scope& scope) {
  const auto marks = marks_of(piece, scope);
  if (!marks) fail_without_hashes(piece);
  std::vector<std::uint64_t> numbers;
  const std::uint64_t end = std::min<std::uint64_t>(piece.end.value_or(UINT64_MAX), marks->is_member.size());
  for (std::uint64_t number = piece.begin; number < end; ++number) {
    if (marks->is_member[number]) numbers.push_back(number);
  }
  return numbers;
}

std::optional<std::uint64_t> FoldMembers::count_before(const Node& filter, const Scope& scope) try {
  return filter.facts.endless() ? std::nullopt : count_from(*filter.inputs.at(0)->inputs.at(0), scope);
} catch (const IoError&) {  // Reading the samples needs no offsets, so asking for the length must not either.
  return std::nullopt;
}

std::optional<std::uint64_t> FoldMembers::count_from(const Node& node, Scope scope) {
  if (node.inputs.size() != 1 || node.spec.global) return std::nullopt;
  const Node& before = *node.inputs[0];
  Length total = Length::exactly(0);
  if (node.spec.role == Role::read) {
    Input pieces(before, scope);
    while (const std::optional<Item> piece = total.count ? pieces.next(Access::in_order) : std::nullopt)
      total = total.plus({count_in(piece->as<Shard>(), scope)});
  } else if (node.spec.role == Role::merge) {
    scope.workers = static_cast<unsigned>(node.spec.number.value_or(1));
    for (scope.worker = 0; scope.worker < scope.workers; ++scope.worker)
      total = total.plus({count_from(before, scope)});
  } else {
    const bool keeps = node.maps.empty() ? keeps_samples(node.spec)
                                         : std::ranges::all_of(node.maps, keeps_samples, &FusedMap::spec);
    return keeps ? count_from(before, scope) : std::nullopt;
  }
  return total.count;
}

void FoldMembers::fail_without_hashes(const Shard& shard) {
  throw UsageError(shown(shard.url) +
                   ": a fold has equal steps only if the index holds the keys; run 'wds index', or end the "
                   "epoch with with_epoch(n)");
}

}  // namespace wds::detail
