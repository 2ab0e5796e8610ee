// Batches of samples of similar length that fit a budget. A window of samples is cut into batches at once,
// so it resumes as any group and flatten do.

#include <algorithm>

#include "core/text.hpp"
#include "pipeline/groups.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

struct TokenBudget {
  std::string field;
  std::size_t tokens;
  Padding padding;

  std::size_t padded_length(const Sample& sample) const {
    const std::size_t multiple = std::max<std::size_t>(1, padding.multiple);
    return std::max<std::size_t>(1, (length_of(sample, field) + multiple - 1) / multiple * multiple);
  }

  std::vector<Item> cut(std::vector<Sample> samples, const Allocator& allocate) const {
    std::stable_sort(samples.begin(), samples.end(), [&](const Sample& a, const Sample& b) {
      return length_of(a, field) > length_of(b, field);
    });
    std::vector<Item> batches;
    for (auto first = samples.begin(); first != samples.end();) {
      const auto end =
          first + std::min<std::ptrdiff_t>(tokens / padded_length(*first), samples.end() - first);
      batches.emplace_back().put(
          collate({std::move_iterator(first), std::move_iterator(end)}, padding, allocate));
      first = end;
    }
    return batches;
  }
};

}  // namespace

Step token_batches_step(std::string field, std::size_t tokens, TokenBatchOptions options) {
  require_positive("batched_by_tokens", std::min(tokens, options.window));
  std::vector<std::string>& padded = options.padding.fields;
  if (std::find(padded.begin(), padded.end(), field) == padded.end()) padded.push_back(field);
  const TokenBudget budget{std::move(field), tokens, std::move(options.padding)};

  const Step refuse_long = map_step("token budget", Unit::sample, [budget](Item& item, Random&) {
    if (const std::size_t length = budget.padded_length(item.as<Sample>()); length > budget.tokens)
      throw DataError(cat("it alone takes ", length, " of ", budget.tokens, " tokens; shorten it in a map"));
  });
  const Step cut_windows =
      group_step(cat("batched_by_tokens(", tokens, ") window"), options.window, LastBatch::keep, Unit::other,
                 [budget](const std::vector<Item>& parts, Item& whole, const Allocator& allocate) {
                   std::vector<Item> batches = budget.cut(take_all<Sample>(parts), allocate);
                   Random(whole.seed).shuffle(batches);
                   whole.put(std::move(batches));
                 });
  const Step hand_out = flatten_step("batched_by_tokens", Unit::batch,
                                     [](const Item& whole) { return whole.take<std::vector<Item>>(); });
  return [=](Program& program) {
    refuse_long(program);
    cut_windows(program);
    program.flow.equal_groups = false;
    hand_out(program);
  };
}

}  // namespace wds::detail
