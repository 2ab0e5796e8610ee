#pragma once

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <stop_token>

#include "wds/core/padding.hpp"
#include "wds/core/random.hpp"
#include "wds/pipeline/item.hpp"

namespace wds {

/// Where a stage is opened. Before a `global_batch`, each stream counts as a rank with one worker.
struct Context {
  unsigned rank = 0;
  unsigned world_size = 1;
  unsigned worker = 0;
  unsigned workers = 1;
  /// The number of this pass through the shards: the epoch, unless `repeat` or `with_epoch` follows.
  std::uint64_t epoch = 0;
  std::uint64_t seed = 0;
  /// Follows from the seed, the pass, the stream and the stage.
  std::uint64_t key = 0;
  /// Set once nobody waits for this stage any more. A stage that waits should give up then.
  std::stop_token stop{};

  /// This stage's generator for the item at `position`.
  Random random(std::uint64_t position = 0) const { return Random(Random::key(key, position)); }
};

/// The input of a user's stage.
template <class T>
class Upstream {
 public:
  explicit Upstream(std::unique_ptr<detail::Pull> items) : items_(std::move(items)) {}

  /// The next item, or nothing at the end.
  std::optional<T> next() {
    const std::optional<detail::Item> item = items_->next();
    if (!item) return std::nullopt;
    return item->take<T>();
  }

  /// Goes to the item with that number, and returns the number reached, which is less if the input is
  /// shorter.
  std::uint64_t seek(std::uint64_t position) { return items_->seek(position); }

  /// Says that the stage will hold nothing when it next takes an item: it has given all that it makes of the
  /// earlier ones, and remembers nothing of them. A resume opens the stage afresh at a recent such place,
  /// rather than at the start of the pass.
  void checkpoint() { items_->checkpoint(); }

  /// The stage's generator. It starts anew at each checkpoint, so a resume repeats its numbers.
  Random& random() {
    if (const std::uint64_t key = items_->key(); std::exchange(key_, key) != key) random_ = Random(key);
    return random_;
  }

 private:
  std::unique_ptr<detail::Pull> items_;
  std::uint64_t key_ = 0;
  Random random_{0};
};

/// What a user's stage promises.
struct StageOptions {
  /// It gives exactly one item for each that it takes, so lengths and equal steps survive it.
  bool keeps_count = false;
};

/// What `split_evenly` does when the samples do not divide among all workers of all ranks.
enum class Remainder {
  pad,   ///< Short streams repeat one sample, marked as padding.
  drop,  ///< Fewer samples than there are streams are left out; other ones in each shuffled epoch.
  keep   ///< Every sample exactly once. Ranks may differ by one step, so train under `Join`.
};

/// The size of a batch: a number of items on each rank, or the result of `global_batch`.
struct BatchSize {
  template <std::convertible_to<std::size_t> Number>
  BatchSize(const Number& number) : items(static_cast<std::size_t>(number)) {}

  std::size_t items;
  bool global = false;
};

/// A batch size for the whole job, which must be a multiple of the number of `streams`. Each rank takes whole
/// streams, and the stages before the batch run inside each stream. So every step holds the same samples on
/// any number of ranks up to the number of streams, and a state resumes on any of them.
inline BatchSize global_batch(std::size_t items) {
  BatchSize size = items;
  size.global = true;
  return size;
}

/// What becomes of a last batch that is not full.
enum class LastBatch { keep, drop };

/// What `cached` does about random stages before it, whose draws it would replay in every epoch.
enum class Draws {
  refuse,  ///< They are a `UsageError`. A shuffle is accepted if another follows the cache.
  keep     ///< Every epoch gets the first one's draws.
};

/// A new name for the first of the fields in `from`, such as "jpg;png", that is there.
struct Rename {
  std::string to;
  std::string from;
};

/// A function for the value of one field.
struct FieldMap {
  std::string field;
  std::function<Value(const Value&)> function;
};

struct TokenBatchOptions {
  /// This many samples at a time are sorted by length and cut into batches, which are then shuffled.
  std::size_t window = 1000;
  /// The measured field is always padded.
  Padding padding{};
  /// The axis whose extent is a sample's length, such as 1 for [channels, frames]. By default it is the first
  /// if the samples of a window differ in that one alone, and otherwise each sample's longest.
  std::optional<std::size_t> axis{};
};

/// A field with a value for each token, such as labels or a loss mask, that is packed along with them. The
/// tokens run along its first axis.
struct AlignedField {
  std::string name;
  /// The value that fills up a row, such as -100 for labels. Only booleans have a default, which is false.
  std::optional<double> fill{};
  std::optional<double> separator{};  ///< The value beside each separator token; by default `fill`.
};

struct PackOptions {
  std::optional<double> separator{};  ///< A token to put after each document.
  double fill = 0;                    ///< The token that fills a last row.
  LastBatch last = LastBatch::keep;   ///< What becomes of a last row that is not full.
  std::vector<AlignedField> aligned{};
};

struct SamplePackOptions {
  std::optional<double> separator{};  ///< A token to put after each sample. It counts towards its length.
  double fill = 0;                    ///< The token that fills up a row.
  std::vector<AlignedField> aligned{};
  /// A row is chosen from this many neighbouring samples, up to 4,096. No sample waits for more to pass.
  std::size_t window = 128;
  /// The room that a sample takes, if that is more than its tokens. The row lists these as "__lengths__".
  std::function<std::uint64_t(const Sample&)> length_of{};
};

}  // namespace wds
