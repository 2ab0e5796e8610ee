#pragma once

#include <mutex>

#include "pipeline/loader/engine.hpp"
#include "pipeline/plan.hpp"
#include "wds/pipeline/loader.hpp"

namespace wds::python {

/// Makes the engine of a `LoaderBase` available, and guards it against Python's other threads.
struct SharedLoader : LoaderBase {
  SharedLoader(detail::PlanPtr plan, LoaderOptions options)
      : LoaderBase(std::move(plan), std::move(options)) {}
  using LoaderBase::engine;

  std::recursive_timed_mutex mutex;  ///< An error handler may look at the loader from inside `next`.
};

/// A `Store` that calls the methods of the same names on a Python object.
std::shared_ptr<Store> store_from(nb::handle store);

/// The class `libwds._core.Loader`. Its methods are called with the interpreter's lock.
class PythonLoader {
 public:
  PythonLoader(const Plan& plan, nb::handle options_dict);
  PythonLoader(const PythonLoader&) = delete;
  PythonLoader& operator=(const PythonLoader&) = delete;
  ~PythonLoader();

  /// Runs `action(loader)` on this thread, without the interpreter's lock.
  template <class Action>
  auto here(Action action) {
    return guarded([&] {
      const Unlocked unlocked;
      return action(*loader_);
    });
  }

  /// The same for an action that may wait for a server, which Ctrl-C must be able to stop.
  template <class Action>
  auto patiently(Action action) {
    return guarded([&] {
      decltype(action(*loader_)) result{};
      run_interruptibly([&] { result = action(*loader_); });
      return result;
    });
  }

  /// Waits for the next item and returns it, or `end`. The loader does not count it until `hand_over`.
  nb::object peek(std::uint64_t ticket, const nb::object& end);

  /// Counts that item as delivered. No signal is handled from then until the caller has the item.
  void hand_over(std::uint64_t ticket);

  /// How many real samples the item holds that `peek` gave.
  std::size_t peeked_samples() const { return peeked_samples_; }

  /// As `Loader::peek`.
  nb::object item_at(std::uint64_t step, std::optional<std::uint64_t> epoch, std::optional<unsigned> rank);

  /// Ends the epoch with that ticket, or else any epoch along with what it has read ahead for the next.
  void stop(std::optional<std::uint64_t> ticket);

  /// The epoch, the position, whether it is finished, and the last item's real samples and weight. This never
  /// waits, so the pipeline's own functions may ask for it.
  nb::tuple progress() const {
    return nb::make_tuple(position_.epoch, position_.items, position_.finished, real_samples_, weight_);
  }

 private:
  using Lock = std::unique_lock<std::recursive_timed_mutex>;
  Lock lock_loader();

  template <class Action>
  auto guarded(Action action) {
    const Lock lock = lock_loader();
    auto result = action();
    position_ = loader_->engine()->progress().position;
    real_samples_ = loader_->real_samples();
    weight_ = loader_->weight();
    return result;
  }

  std::shared_ptr<SharedLoader> loader_;
  Unit unit_ = Unit::other;
  detail::Position position_;
  std::size_t real_samples_ = 0;
  std::size_t peeked_samples_ = 0;
  double weight_ = 1;
};

}  // namespace wds::python
