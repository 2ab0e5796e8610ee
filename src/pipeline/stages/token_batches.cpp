#include <algorithm>

#include "core/text.hpp"
#include "pipeline/runtime/map_context.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "wds/core/error.hpp"

namespace wds::detail {
namespace {

struct TokenBudget {
  std::string field;
  std::size_t tokens;
  TokenBatchOptions options;

  /// The sample's extent along `axis`, or else along its longest axis.
  std::size_t length(const Sample& sample, std::optional<std::size_t> axis) const {
    if (axis) return length_of(sample, field, *axis);
    length_of(sample, field);  // Refuses what is no array.
    return std::ranges::max(sample[field].array().shape());
  }

  std::size_t padded(std::size_t length) const {
    const std::size_t multiple = std::max<std::size_t>(1, options.padding.multiple);
    return std::max<std::size_t>(1, (length + multiple - 1) / multiple * multiple);
  }

  /// The axis that the user named, or the first if the samples differ in that one alone.
  std::optional<std::size_t> axis_of(const std::vector<Item>& window) const {
    const Shape* first = nullptr;
    bool first_axis_differs = false;
    for (const Item& item : window) {
      if (options.axis || item.status != Item::Status::present) continue;
      const Shape& shape = item.as<Sample>()[field].array().shape();
      if (first == nullptr) first = &shape;
      if (!std::equal(shape.begin() + 1, shape.end(), first->begin() + 1, first->end())) return std::nullopt;
      first_axis_differs = first_axis_differs || shape[0] != (*first)[0];
    }
    return first_axis_differs ? 0 : options.axis;
  }
};

/// Sorts a window of samples by length, cuts it into batches that fit the budget, and shuffles those. One log
/// counts the batches of each window, and the other holds the samples' lengths.
class TokenBatchCursor final : public Stage {
 public:
  TokenBatchCursor(const Node& own, const Scope& where, TokenBudget budget)
      : Stage(own, where),
        windows_(node, scope),
        lengths_(StageLog::of_labels(node, scope)),
        filler_(*node.inputs[0], scope),
        budget_(std::move(budget)) {}

  std::optional<Item> next(Access access) override {
    while (used_ == batches_.size()) {
      if (!cut_window(access)) return std::nullopt;
    }
    return std::move(batches_[used_++]);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const std::optional<Boundary> shortcut = windows_.shortcut(target, window_, access);
    if (!shortcut) return discard(position(), target, access);
    used_ = batches_.size();
    window_ = shortcut->input;
    windows_.jump_to(*shortcut);
    input.seek(window_ * budget_.options.window, access);
    return discard(shortcut->output, target, access);
  }

 private:
  struct Measured {
    std::size_t length = 0;
    Item item;
  };

  bool cut_window(Access access) {
    std::vector<Item> window;
    while (window.size() < budget_.options.window) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      window.push_back(std::move(*item));
    }
    if (window.empty()) return false;
    const std::uint64_t seed = Random::key(window.front().seed, window.size());
    std::vector<Measured> samples = measure(std::move(window));
    std::ranges::stable_sort(samples, std::greater(), &Measured::length);

    batches_.clear();
    used_ = 0;
    for (std::size_t next = 0; next < samples.size();) {
      const std::size_t rows =
          std::max<std::size_t>(1, budget_.tokens / budget_.padded(samples[next].length));
      std::vector<Item> parts;
      for (; next < samples.size() && parts.size() < rows; ++next)
        parts.push_back(std::move(samples[next].item));
      batches_.push_back(filler_.group(std::move(parts), node));
    }
    Random(seed).shuffle(batches_);
    for (std::size_t i = 0; i < batches_.size(); ++i) batches_[i].seed = Random::key(seed, i);
    windows_.record(window_++, batches_.size());
    return true;
  }

  /// A label is a length plus one, or 0 for a gap that is left out. A saved label stands, since which axis is
  /// measured may depend on samples that have been lost since.
  std::vector<Measured> measure(std::vector<Item> window) {
    std::vector<bool> gaps;
    gaps.reserve(window.size());
    const std::uint64_t first = input.position() - window.size();
    for (const Item& item : window) gaps.push_back(lengths_.is_lost(first + gaps.size(), item));
    filler_.fill_all(window);
    const std::optional<std::size_t> axis = budget_.axis_of(window);
    std::vector<Measured> samples;
    for (std::size_t i = 0; i < window.size(); ++i) {
      Item& item = window[i];
      const std::uint64_t number = first + i;
      const std::size_t own =
          item.status == Item::Status::gap ? 0 : budget_.length(item.as<Sample>(), axis) + 1;
      const std::size_t label =
          lengths_.settle(number, gaps[i], lengths_.saved().count_of(number).value_or(own));
      if (gaps[i] && label != own)
        item.status = Item::Status::gap;  // A neighbour in its batch will fit better.
      if (label > 0) samples.push_back({label - 1, std::move(item)});
    }
    return samples;
  }

  StageLog windows_;
  StageLog lengths_;
  GapFiller filler_;
  TokenBudget budget_;
  std::uint64_t window_ = 0;  // The number of the next one.
  std::vector<Item> batches_;
  std::size_t used_ = 0;
};

}  // namespace

Step token_batches_step(std::string field, std::size_t tokens, TokenBatchOptions options) {
  require_positive("batched_by_tokens", std::min(tokens, options.window));
  if (std::ranges::count(options.padding.fields, field) == 0) options.padding.fields.push_back(field);
  return [budget = TokenBudget{std::move(field), tokens, std::move(options)}](StageList& stages) {
    stages.add(function_spec("token budget", Unit::sample, [budget](Item& item, MapContext&) {
      const std::size_t length = budget.padded(budget.length(item.as<Sample>(), budget.options.axis));
      if (length > budget.tokens)
        throw DataError(
            cat("it alone takes ", length, " of ", budget.tokens, " tokens; shorten it in a map"));
    }));
    stages.add(
        {.description = cat("batched_by_tokens(", budget.tokens,
                            budget.options.axis ? cat(", axis ", *budget.options.axis) : "", ") window"),
         .preserves = Preserves::everything(),
         .number = budget.options.window,
         .describes_number = true});
    stages.add({.kind = "batched_by_tokens",
                .description = "batched_by_tokens",
                .preserves = {.reads_to_end = true},
                .output = Unit::other,
                .open = open_with<TokenBatchCursor>(budget),
                .makes_batches = true,
                .log_kind = "flatten",
                .exact_labels = budget.options.window});
    stages.add(collate_samples_spec(budget.options.padding));
  };
}

}  // namespace wds::detail
