#include <algorithm>
#include <numeric>

#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/batching.hpp"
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

/// With the lengths in the log, this tells which samples went into which batch of a window.
struct WindowCheckpoint {
  std::uint64_t first_input = 0;
  std::uint64_t inputs = 0;
  std::uint64_t seed = 0;

  auto members() { return std::tie(first_input, inputs, seed); }
};

/// Sorts a window of samples by length, cuts it into batches that fit the budget, and shuffles those. One log
/// counts the batches of each window, and the other holds the samples' lengths.
class TokenBatchCursor final : public UnaryCursor {
 public:
  TokenBatchCursor(const Node& own, const Scope& where, TokenBudget budget)
      : UnaryCursor(own, where),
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
    const std::optional<Boundary> shortcut = windows_.shortcut(target, window_);
    if (!shortcut) return discard(position(), target, access);
    used_ = batches_.size();
    window_ = shortcut->input;
    windows_.jump_to(*shortcut);
    input.seek(window_ * budget_.options.window, access);
    return discard(shortcut->output, target, access);
  }

  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    const std::uint64_t first = outputs.ranges().front().begin;
    const auto [output, window] =
        windows_.checkpoint_before<WindowCheckpoint>(first).value_or(std::pair(0, WindowCheckpoint()));
    std::vector<std::size_t> labels;
    for (std::uint64_t i = 0; i < window.inputs; ++i) {
      const std::optional<std::uint64_t> label = lengths_.saved().count_of(window.first_input + i);
      if (!label) return false;
      labels.push_back(*label);
    }
    const auto batches = rows_of_batches(labels, window.seed);
    if (outputs.ranges().size() > 1 || first > output + batches.size()) return false;
    std::vector<std::uint64_t> held;
    for (std::size_t i = first - output; i < batches.size(); ++i) {
      for (const std::size_t row : batches[i]) held.push_back(window.first_input + row);
    }
    input.note_leftovers(held_and_from(std::move(held), window.first_input + window.inputs), leftovers);
    return true;
  }

 private:
  /// For each batch, in its shuffled order, the places of its samples in a window with those labels.
  std::vector<std::vector<std::size_t>> rows_of_batches(const std::vector<std::size_t>& labels,
                                                        std::uint64_t seed) const {
    std::vector<std::size_t> places(labels.size());
    std::iota(places.begin(), places.end(), 0);
    std::erase_if(places, [&](std::size_t place) { return labels[place] == 0; });
    std::ranges::stable_sort(places, std::greater(), [&](std::size_t place) { return labels[place]; });
    std::vector<std::vector<std::size_t>> batches;
    for (const std::size_t place : places) {
      if (batches.empty() ||
          batches.back().size() >= budget_.tokens / budget_.padded(labels[batches.back()[0]] - 1))
        batches.emplace_back();
      batches.back().push_back(place);
    }
    Random(seed).shuffle(batches);
    return batches;
  }

  bool cut_window(Access access) {
    std::vector<Item> window;
    while (window.size() < budget_.options.window) {
      std::optional<Item> item = input.next(access);
      if (!item) break;
      window.push_back(std::move(*item));
    }
    if (window.empty()) return false;
    const std::uint64_t seed = Random::key(window.front().seed, window.size());
    batches_.clear();
    used_ = 0;
    for (const std::vector<std::size_t>& rows : rows_of_batches(measure(window), seed)) {
      std::vector<Item> parts;
      parts.reserve(rows.size());
      for (const std::size_t row : rows) parts.push_back(std::move(window[row]));
      batches_.push_back(filler_.group(std::move(parts), node));
      batches_.back().seed = Random::key(seed, batches_.size() - 1);
    }
    if (!batches_.empty())
      windows_.record_checkpoint(position(),
                                 WindowCheckpoint{input.position() - window.size(), window.size(), seed});
    windows_.record(window_++, batches_.size());
    return true;
  }

  /// A label is a length plus one, or 0 for a gap that is left out. A saved label stands, since which axis is
  /// measured may depend on samples that have been lost since.
  std::vector<std::size_t> measure(std::vector<Item>& window) {
    std::vector<bool> gaps;
    gaps.reserve(window.size());
    const std::uint64_t first = input.position() - window.size();
    for (const Item& item : window) gaps.push_back(lengths_.is_lost(first + gaps.size(), item));
    filler_.fill_all(window);
    const std::optional<std::size_t> axis = budget_.axis_of(window);
    std::vector<std::size_t> labels;
    for (std::size_t i = 0; i < window.size(); ++i) {
      Item& item = window[i];
      const std::uint64_t number = first + i;
      const std::size_t own =
          item.status == Item::Status::gap ? 0 : budget_.length(item.as<Sample>(), axis) + 1;
      const std::size_t label =
          lengths_.settle(number, gaps[i], lengths_.saved().count_of(number).value_or(own));
      if (gaps[i] && label != own)
        item.status = Item::Status::gap;  // A neighbour in its batch will fit better.
      labels.push_back(label);
    }
    return labels;
  }

  StageLog windows_;
  StageLog lengths_;
  GapFiller filler_;
  TokenBudget budget_;
  std::uint64_t window_ = 0;  // The number of the next one.
  std::vector<Item> batches_;
  std::size_t used_ = 0;
};

class BatchedByTokens final : public BatchingStage {
 public:
  explicit BatchedByTokens(TokenBudget budget)
      : BatchingStage("batched_by_tokens", {.reads_to_end = true}), budget_(std::move(budget)) {}

  Identity identity(const Facts& /*own*/) const override {
    return {{"stage", kind},
            {"tokens", budget_.tokens},
            {"axis", or_null(budget_.options.axis)},
            {"window", budget_.options.window}};
  }

  void configure(Node& node) const override {
    node.log_kind = "flatten";
    node.exact_labels = budget_.options.window;
    node.window = budget_.options.window;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<TokenBatchCursor>(node, scope, budget_);
  }

 private:
  TokenBudget budget_;
};

}  // namespace

Step token_batches_step(std::string field, std::size_t tokens, TokenBatchOptions options) {
  require_positive("batched_by_tokens", std::min(tokens, options.window));
  if (std::ranges::count(options.padding.fields, field) == 0) options.padding.fields.push_back(field);
  return [budget = TokenBudget{std::move(field), tokens, std::move(options)}](StageList& list) {
    list.add(function_stage("token budget", Unit::sample, [budget](Item& item, MapContext&) {
      const std::size_t length = budget.padded(budget.length(item.as<Sample>(), budget.options.axis));
      if (length > budget.tokens)
        throw DataError(
            cat("it alone takes ", length, " of ", budget.tokens, " tokens; shorten it in a map"));
    }));
    list.add(BatchedByTokens(budget));
    list.add(collate_samples(budget.options.padding));
  };
}

}  // namespace wds::detail
