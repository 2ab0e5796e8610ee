#pragma once

#include <chrono>
#include <filesystem>
#include <iterator>
#include <memory>
#include <nlohmann/json_fwd.hpp>
#include <optional>

#include "wds/pipeline/loader_options.hpp"
#include "wds/pipeline/pipeline.hpp"
#include "wds/pipeline/rank.hpp"

namespace wds {

namespace detail {

class Engine;

/// An input iterator over anything with `std::optional<T> next()`.
template <class T, class Source>
class InputIterator {
 public:
  using value_type = T;
  using difference_type = std::ptrdiff_t;
  using iterator_concept = std::input_iterator_tag;

  explicit InputIterator(Source& source) : source_(&source), current_(source.next()) {}

  T& operator*() const { return *current_; }
  T* operator->() const { return &*current_; }
  InputIterator& operator++() {
    current_.reset();  // frees a batch's memory for the one after next
    current_ = source_->next();
    return *this;
  }
  void operator++(int) { ++*this; }
  bool operator==(std::default_sentinel_t) const { return !current_; }

 private:
  Source* source_;
  mutable std::optional<T> current_;
};

}  // namespace detail

/// The part of `Epoch` that does not depend on the item's type.
class EpochBase {
 public:
  EpochBase(EpochBase&&) noexcept = default;
  EpochBase& operator=(EpochBase&& other) noexcept;

  /// Waits for at most `timeout`, and returns whether `next` will now answer without waiting. A timeout loses
  /// nothing, so a loop can look for an interrupt and wait again. Once this has been called, the loader may
  /// hold one more batch ahead. It may throw what `next` would.
  bool wait_for(std::chrono::nanoseconds timeout);

  /// Waits for the next item, and returns how many real samples it holds, or nothing at the end. The item is
  /// not handed over, so a state does not count it yet.
  std::optional<std::size_t> next_real_samples();

 protected:
  EpochBase(std::shared_ptr<detail::Engine> engine, std::uint64_t epoch);
  /// Stops the reading at once.
  ~EpochBase();
  std::optional<detail::Item> next_item();

 private:
  std::shared_ptr<detail::Engine> engine_;
  std::uint64_t ticket_;
};

/// The items of one epoch, as an input range. It ends when it is destroyed or the loader starts another.
template <class T>
class Epoch : public EpochBase {
 public:
  Epoch(std::shared_ptr<detail::Engine> engine, std::uint64_t number)
      : EpochBase(std::move(engine), number) {}

  /// The next item, or nothing at the end.
  std::optional<T> next() {
    const std::optional<detail::Item> item = next_item();
    if (!item) return std::nullopt;
    return item->take<T>();
  }

  detail::InputIterator<T, Epoch> begin() { return detail::InputIterator<T, Epoch>(*this); }
  std::default_sentinel_t end() const { return {}; }
};

/// Whose step `Loader::peek` gives.
struct PeekOptions {
  std::optional<std::uint64_t> epoch{};  ///< By default the loader's current one.
  std::optional<unsigned> rank{};        ///< By default the loader's own.
};

/// The part of `Loader` that does not depend on the item's type. For one thread at a time.
/// The first call that needs them resolves the rank and the shards, and checks the pipeline.
class LoaderBase {
 public:
  LoaderBase(LoaderBase&&) noexcept = default;
  LoaderBase& operator=(LoaderBase&&) noexcept = default;

  const RankInfo& rank() const;

  /// The epoch that was last started, or that a resumed state names; at first 0.
  std::uint64_t current_epoch() const;

  /// The epoch that the next `for` loop over the loader runs. It follows the current one, even if that was
  /// left early. It is the current one after a look at only its first item, or where a resumed state stands
  /// in it.
  std::uint64_t next_epoch() const;

  /// How many items of the current epoch the trainer has been handed.
  std::uint64_t position() const;

  /// Whether the trainer has seen the end of the current epoch.
  bool finished() const;

  /// Whether starting that epoch goes on from a resumed state, rather than from its beginning.
  bool resumes_in(std::uint64_t epoch) const;

  /// This rank's items in an epoch, by default the current one, if that can be derived or was declared.
  /// Skipped samples can make an epoch shorter, where no step count was promised.
  std::optional<std::uint64_t> length(std::optional<std::uint64_t> epoch = {}) const;

  /// How many real samples the last item held: 0 for padding. It serves items that have no mask of their own.
  std::size_t real_samples() const;

  /// The last item's `Batch::weight`. It serves items of other types.
  double weight() const;

  /// The position and the losses before it, as small, versioned JSON. It does not pause the prefetching.
  nlohmann::json state() const;

  /// Writes `state()` to a file, atomically.
  void save_state(const std::filesystem::path& path) const;

  /// Takes a state, or an array of the states of several ranks. Iterating `current_epoch()` then gives what
  /// is left of it. A state from other shards, another seed or another pipeline is a `UsageError`.
  void resume(const nlohmann::json& state);

  /// As `resume`, from files that `save_state` wrote.
  void resume_from(const std::vector<std::filesystem::path>& paths);

  /// As `resume`, but the world size, the number of workers, the mixture's weights, its named sources, the
  /// batch size and the epoch's length may have changed, and shards may have been added. Within each source's
  /// current pass, no sample comes again and none is left out. Returns a sentence for each change that it
  /// found.
  std::vector<std::string> continue_from(const nlohmann::json& state);

  /// As `continue_from`, from files that `save_state` wrote.
  std::vector<std::string> continue_from_files(const std::vector<std::filesystem::path>& paths);

  /// Passes so many steps without decoding them, unless a filter must see them to count them. They are the
  /// next steps of that epoch: by default the one that a loop is in or has left early, or else the next. A
  /// later loop goes on after them. It stops at the epoch's end, and returns how many it has passed. All
  /// ranks must call it at the same step.
  std::uint64_t skip(std::uint64_t steps, std::optional<std::uint64_t> epoch = {});

  /// What each source of the pipeline's mixtures has given since the mixture began. That is the start of the
  /// run where epochs go on from each other, and otherwise the start of the epoch or pass.
  std::vector<SourceReport> sources() const;

  /// The `LoaderOptions::replicas`.
  unsigned replicas() const;

  /// What all ranks must agree on, as pairs of a name and a value.
  std::vector<std::pair<std::string, std::string>> identity() const;

  /// What the current epoch has skipped, also before a resume.
  SkipCounts skipped() const;

  /// Where the time went.
  LoaderStats stats() const;

 protected:
  LoaderBase(detail::PlanPtr plan, LoaderOptions options);
  ~LoaderBase() = default;
  const std::shared_ptr<detail::Engine>& engine() const { return engine_; }
  detail::Item item_at(std::uint64_t step, const PeekOptions& options) const;

 private:
  std::shared_ptr<detail::Engine> engine_;
};

/// Runs a pipeline, with a pool of threads and bounded prefetch.
template <class T>
class Loader : public LoaderBase {
 public:
  explicit Loader(const Pipeline<T>& pipeline, LoaderOptions options = {})
      : LoaderBase(pipeline.plan(), std::move(options)) {}

  /// Starts an epoch. The same seed and number give the same items, whatever ran before. After `resume`, an
  /// epoch before the state's is a `UsageError`.
  Epoch<T> epoch(std::uint64_t number) { return Epoch<T>(engine(), number); }

  /// The item of a step, counted from 0 in its epoch, of any rank. The loader does not move.
  T peek(std::uint64_t step, const PeekOptions& options = {}) const {
    return item_at(step, options).template take<T>();
  }

  /// As a range, the loader runs `next_epoch()`.
  auto begin() { return own_epoch_.emplace(epoch(next_epoch())).begin(); }
  std::default_sentinel_t end() const { return {}; }

 private:
  std::optional<Epoch<T>> own_epoch_;
};

}  // namespace wds
