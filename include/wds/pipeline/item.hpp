#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <type_traits>
#include <utility>
#include <vector>

#include "wds/core/sample.hpp"
#include "wds/format/shard.hpp"

/// What the typed templates hand to the untyped core. Not for use by programs.
namespace wds::detail {

/// Which of the types that the core knows an item has.
enum class Unit { shard, sample, batch, other };

template <class T>
inline constexpr Unit unit_of = std::is_same_v<T, Shard>    ? Unit::shard
                                : std::is_same_v<T, Sample> ? Unit::sample
                                : std::is_same_v<T, Batch>  ? Unit::batch
                                                            : Unit::other;

/// One element of a pipeline. Its type is known to the templates on either side of it.
struct Item {
  enum class Status : std::uint8_t {
    present,
    failed,    ///< It holds its error, until the next filter has dealt with it.
    rejected,  ///< A `select` did not want it, and the next filter removes it.
    gap,       ///< It was skipped, but keeps its position.
    absent     ///< It holds the place of a stream that has ended, until the global batch leaves it out.
  };

  std::shared_ptr<void> value{};
  std::uint64_t seed = 0;          ///< Follows from the stream that it came from and its position there.
  std::uint32_t real_samples = 1;  ///< Zero for padding.
  std::uint32_t further_samples =
      0;  ///< The samples that `packed_samples` has put beside those, in their rows.
  Status status = Status::present;
  /// Set on a sample or batch that stands for a value of another type, such as a Python tuple. Such a value
  /// may hold the padding mark anywhere, so a copy of it cannot serve as padding.
  bool wraps_other = false;
  /// Set on a shard's run of padding that evens out only a rank's workers, and not the ranks.
  bool is_surplus = false;
  /// Set on a gap where the run that is being resumed had a real sample, and on what is made from that gap.
  bool is_new_loss = false;
  /// Set on a batch whose padding has been left out: for each of its places, whether it gave a row.
  std::shared_ptr<const std::vector<bool>> kept_rows{};
  /// Set where gaps have taken a part of the item. For a batch, it lists the rows that they would have had.
  std::shared_ptr<const std::vector<std::size_t>> missing_rows{};
  double row_weight = 0;  ///< In a global batch, what each real row adds to `Batch::weight`. Otherwise zero.
  /// For a batch of a type that cannot be measured, the memory of what went into it.
  std::size_t memory = 0;

  template <class T>
  T& as() const {
    return *static_cast<T*>(value.get());
  }

  /// Moves the value out, or copies it if another item shares it.
  template <class T>
  T take() const {
    if constexpr (unit_of<T> != Unit::other) {
      if (value.use_count() > 1) return as<T>();
    }
    return std::move(as<T>());
  }

  template <class T>
  void put(T new_value) {
    value = std::make_shared<T>(std::move(new_value));
  }
};

/// A stream's items, as a template sees them.
class Pull {
 public:
  virtual ~Pull() = default;
  virtual std::optional<Item> next() = 0;
  /// Goes to the item with that number, and returns the number reached, which is less if the stream is
  /// shorter.
  virtual std::uint64_t seek(std::uint64_t position) = 0;
  /// As `Upstream::checkpoint`.
  virtual void checkpoint() = 0;
  /// The key of the stage's random numbers, which a checkpoint changes.
  virtual std::uint64_t key() const = 0;
};

}  // namespace wds::detail
