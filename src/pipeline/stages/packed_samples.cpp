#include <algorithm>
#include <nlohmann/json.hpp>

#include "core/packed_row.hpp"
#include "core/text.hpp"
#include "pipeline/runtime/padding.hpp"
#include "pipeline/runtime/resources.hpp"
#include "pipeline/runtime/stage_log.hpp"
#include "pipeline/stages/fullest_subset.hpp"
#include "pipeline/stages/map_stage.hpp"
#include "pipeline/stages/token_row.hpp"

namespace wds::detail {
namespace {

constexpr const char* measured_lengths = "__lengths__";

struct SamplePacking {
  TokenFields fields;
  std::size_t length;
  std::size_t window;
  std::function<std::uint64_t(const Sample&)> length_of;

  /// Without them, a row only lists its samples.
  bool has_tokens(const Sample& sample) const {
    return !fields.tokens().empty() && sample[fields.tokens()].kind() != Value::Kind::integer;
  }

  /// Of a prepared sample.
  std::uint64_t measured(const Sample& sample) const {
    const Value& value = sample[length_of ? measured_lengths : fields.tokens()];
    return value.kind() == Value::Kind::integer ? value.integer() : value.array().size();
  }

  /// Runs on the pool, where a bad sample can be skipped.
  void prepare(Sample& sample) const {
    if (is_packed_row(sample)) throw UsageError("these samples are packed rows already; pack them once");
    std::uint64_t tokens = 0;
    if (has_tokens(sample)) {
      fields.prepare(sample);
      tokens = sample[fields.tokens()].array().size();
    } else if (fields.all().size() > 1 || fields.all()[0].separator) {
      throw UsageError("a separator and aligned fields need tokens; name the array that holds them");
    }
    // A row must hold the tokens, whatever the function says.
    if (length_of) sample.fields.set(measured_lengths, std::max(tokens, length_of(sample)));
    if (measured(sample) > length) {
      throw DataError(cat("its length is ", static_cast<std::int64_t>(measured(sample)), " and a row holds ",
                          length, "; shorten it in a map, leave it out with select(), or skip bad samples"));
    }
  }

  Sample row_of(std::vector<Sample> samples, BatchMemory& memory, std::uint64_t position) const {
    const bool joins_tokens = has_tokens(samples[0]);
    for (const Sample& sample : samples) {
      if (has_tokens(sample) == joins_tokens) continue;
      throw DataError(cat(sample.place(), ": its field ", quote(fields.tokens()), " is ",
                          sample[fields.tokens()].describe(), " and that of the sample before it ",
                          samples[0][fields.tokens()].describe(), "; convert them to one type in a map"));
    }
    Sample row = joins_tokens ? take_tokens(samples, memory, position) : Sample();
    std::tie(row.key, row.url, row.offset) = std::tie(samples[0].key, samples[0].url, samples[0].offset);
    add_lists(row.fields, std::move(samples));
    return row;
  }

  Sample take_tokens(std::vector<Sample>& samples, BatchMemory& memory, std::uint64_t position) const {
    const auto count = [&](const Sample& sample) { return sample[fields.tokens()].array().size(); };
    // An empty list says nothing of the tokens' type.
    TokenRow row(fields, length, *std::ranges::max_element(samples, {}, count), memory, position);
    std::size_t filled = 0;
    for (Sample& sample : samples) {
      row.put(sample, 0, count(sample), filled);
      filled += count(sample);
      for (const AlignedField& field : fields.all()) sample.fields.erase(field.name);
    }
    return std::move(row).finish();
  }
};

/// Which inputs the window holds.
struct HeldSamples {
  std::uint64_t next_input = 0;
  /// Bit i, of 32 in each number, is set if it holds the input `next_input - 1 - i`.
  std::vector<std::uint64_t> bits{};

  auto members() { return std::tie(next_input, bits); }

  void add(std::uint64_t number) {
    const std::uint64_t age = next_input - 1 - number;
    bits.resize(std::max<std::size_t>(bits.size(), age / 32 + 1));
    bits[age / 32] |= std::uint64_t{1} << age % 32;
  }

  /// In ascending order.
  std::vector<std::uint64_t> numbers() const {
    std::vector<std::uint64_t> all;
    for (std::uint64_t age = std::min<std::uint64_t>(next_input, 32 * bits.size()); age-- > 0;) {
      if ((bits[age / 32] >> age % 32 & 1U) != 0) all.push_back(next_input - 1 - age);
    }
    return all;
  }
};

/// The window runs from the oldest waiting sample over a fixed number of inputs. A row starts with that
/// sample, so none is starved, and the subset of the others that fills it best completes it.
///
/// The labels are the samples' lengths. So one that is lost during a resume leaves its room in a row empty,
/// and no other moves.
class SamplePackCursor final : public UnaryCursor {
 public:
  SamplePackCursor(const Node& own, const Scope& where, const SamplePacking& packing)
      : UnaryCursor(own, where),
        checkpoints_(node, scope),
        lengths_(StageLog::of_labels(node, scope)),
        memory_(node.demand.batch_size, scope.resources->options.batch_memory),
        packing_(packing) {}

  std::optional<Item> next(Access access) override {
    access = access == Access::prefetch ? access : Access::in_order;
    std::vector<Item> taken;
    std::uint64_t room = packing_.length;
    // Where samples are short beside the row, the window must move on before it offers a choice.
    while (fill_window(access) && (taken.empty() || (sizes_[0] <= room && total_ < 2 * room))) {
      room -= sizes_[0];
      take({0}, taken);
    }
    if (taken.empty()) return std::nullopt;
    take(fullest_subset(sizes_, room), taken);
    record_checkpoint(position() + 1);
    return row_of(taken);
  }

  std::uint64_t seek(std::uint64_t target, Access access) override {
    const auto found = checkpoints_.checkpoint_before<HeldSamples>(target);
    if (!found || found->first <= position()) return discard(position(), target, access);
    const auto& [output, checkpoint] = *found;
    std::vector<Held> before = std::exchange(held_, {});
    sizes_.clear();
    total_ = 0;
    for (const std::uint64_t number : checkpoint.numbers()) {
      const auto kept = std::ranges::find(before, number, &Held::number);
      if (!hold(number, kept != before.end() ? std::move(kept->item) : input.fetch(number)))
        lengths_.refuse_to_guess();
    }
    input.return_to(checkpoint.next_input, access);
    record_checkpoint(output);
    return discard(output, target, access);
  }

  // A checkpoint tells what the window held, but not what went into a row that a later shuffle holds.
  bool note_leftovers(const Selection& outputs, Leftovers& leftovers) override {
    const std::uint64_t first = outputs.ranges().front().begin;
    const auto [output, checkpoint] =
        checkpoints_.checkpoint_before<HeldSamples>(first).value_or(std::pair(0, HeldSamples()));
    if (outputs.ranges().size() > 1 || output != first) return false;
    input.note_leftovers(held_and_from(checkpoint.numbers(), checkpoint.next_input), leftovers);
    return true;
  }

 private:
  struct Held {
    std::uint64_t number = 0;
    Item item{};
  };

  /// False if it stays empty.
  bool fill_window(Access access) {
    constexpr std::uint64_t hopeless = 1'000'000;
    const std::uint64_t first = input.position();
    while (held_.empty() || input.position() - held_[0].number < packing_.window) {
      if (input.position() - first == hopeless && node.facts.endless())
        throw DataError(
            cat("packed_samples() has had ", hopeless, " skipped samples in a row; mend the data"));
      std::optional<Item> item = input.next(access);
      if (!item) break;
      padding_run_.note(*item, node);
      hold(input.position() - 1, std::move(*item));
    }
    return !held_.empty();
  }

  /// False for padding and skipped samples, which take no room. An empty sample takes some, so that a row
  /// ends.
  bool hold(std::uint64_t number, Item item) {
    const std::uint64_t own =
        is_real(item) ? std::max<std::uint64_t>(1, packing_.measured(item.as<Sample>())) : 0;
    const std::uint64_t size = lengths_.settle(number, lengths_.is_lost(number, item), own);
    if (size == 0) return false;
    held_.push_back({number, std::move(item)});
    sizes_.push_back(size);
    total_ += size;
    return true;
  }

  /// Moves the samples at those ascending places out of the window.
  void take(const std::vector<std::size_t>& places, std::vector<Item>& taken) {
    auto place = places.begin();
    std::size_t kept = 0;
    for (std::size_t i = 0; i < held_.size(); ++i) {
      if (place != places.end() && *place == i) {
        taken.push_back(std::move(held_[i].item));
        total_ -= sizes_[*place++];
      } else if (kept++ < i) {
        held_[kept - 1] = std::move(held_[i]);
        sizes_[kept - 1] = sizes_[i];
      }
    }
    held_.resize(kept);
    sizes_.resize(kept);
  }

  Item row_of(const std::vector<Item>& taken) {
    Item row{.seed = Random::key(scope.key, position())};
    std::vector<Sample> samples;
    samples.reserve(taken.size());
    for (const Item& item : taken) {
      if (is_real(item)) samples.push_back(item.take<Sample>());
    }
    if (samples.empty()) return {.seed = row.seed, .status = Item::Status::gap};
    if (samples.size() < taken.size()) row.missing_rows = std::make_shared<const std::vector<std::size_t>>();
    row.further_samples = static_cast<std::uint32_t>(samples.size() - 1);
    row.put(packing_.row_of(std::move(samples), memory_, position()));
    return row;
  }

  void record_checkpoint(std::uint64_t output) {
    HeldSamples checkpoint{input.position()};
    for (const Held& held : held_) checkpoint.add(held.number);
    checkpoints_.record_checkpoint(output, std::move(checkpoint));
  }

  StageLog checkpoints_;
  StageLog lengths_;
  BatchMemory memory_;
  const SamplePacking& packing_;
  PaddingRun padding_run_;
  std::vector<Held> held_;            // The oldest comes first.
  std::vector<std::uint64_t> sizes_;  // The room that each of them takes.
  std::uint64_t total_ = 0;
};

class PackedSamples final : public Stage {
 public:
  explicit PackedSamples(SamplePacking packing)
      : Stage("packed_samples", {.reads_to_end = true}), packing_(std::move(packing)) {}

  Identity identity(const Facts& /*own*/) const override {
    Identity own = packing_.fields.settings();
    own.update({{"length", packing_.length}, {"window", packing_.window}});
    return own;
  }

  void configure(Node& node) const override {
    node.timed_as = kind;
    node.exact_labels = packing_.window;
    node.window = packing_.window;
  }

  std::unique_ptr<Cursor> open(const Node& node, const Scope& scope) const override {
    return std::make_unique<SamplePackCursor>(node, scope, packing_);
  }

 private:
  SamplePacking packing_;
};

}  // namespace

Step packed_samples_step(std::string field, std::size_t length, SamplePackOptions options) {
  constexpr std::size_t largest_window = 4096;  // A state keeps the lengths of no more samples.
  require_positive("packed_samples", length);
  if (options.window < 1 || options.window > largest_window)
    throw UsageError(
        cat("packed_samples() cannot have a window of ", options.window, "; give 1 to ", largest_window));
  if (field.empty() && !options.length_of)
    throw UsageError("packed_samples() cannot measure its samples; name a field, or give a function");
  TokenFields fields("packed_samples", {std::move(field), options.fill, options.separator},
                     std::move(options.aligned), true);
  return [packing = SamplePacking{std::move(fields), length, options.window, std::move(options.length_of)}](
             StageList& list) {
    MapStage prepare = function_stage("packed_samples", Unit::sample, [packing](Item& item, MapContext&) {
      packing.prepare(item.as<Sample>());
    });
    prepare.settings = nullptr;
    list.add(std::move(prepare));
    list.add(PackedSamples(packing));
  };
}

}  // namespace wds::detail
