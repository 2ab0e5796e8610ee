// The loader, and the collectives that take one.

#include <nanobind/stl/string.h>

#include <mutex>
#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/parallel.hpp"
#include "exceptions.hpp"
#include "pipeline/engine.hpp"
#include "plan.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/join.hpp"

namespace wds::python {
namespace {

using namespace nb::literals;

/// Memory from a Python function, which takes a size and returns an object that has it, and its address.
Allocator allocator_from(const Object& allocate) {
  return [allocate](std::size_t size) {
    return with_python([&] {
      const nb::object result = call(allocate.get(), size);
      auto* start = static_cast<std::byte*>(PyLong_AsVoidPtr(nb::object(result[1]).ptr()));
      return Bytes({std::make_shared<Object>(result[0]), start}, size);
    });
  };
}

LoaderOptions loader_options_from(const Arguments& given) {
  const Arguments budget = given.nested("skip_budget");
  LoaderOptions options{
      .seed = given.get<std::uint64_t>("seed"),
      .rank = given.optional<unsigned>("rank"),
      .world_size = given.optional<unsigned>("world_size"),
      .threads = given.get<unsigned>("threads"),
      .prefetch = given.get<std::size_t>("prefetch"),
      .queue_bytes = given.get<std::size_t>("queue_bytes"),
      .on_error = given.choice<OnError>("on_error", {"fail", "skip"}),
      .skip_budget = {budget.get<std::uint64_t>("samples"), budget.get<std::uint64_t>("shards")},
      .io = io_options_from(given.nested("io"))};
  if (given.has("batch_memory")) options.batch_memory = allocator_from(given.function("batch_memory"));
  if (given.has("error_handler")) {
    options.error_handler = [handle = given.function("error_handler")](const Fault& fault) {
      return with_python([&] {
        nb::dict result;
        result["the handler's result"] =
            call(handle.get(), to_str(fault.stage), fault.loses_shard, to_str(fault.message));
        return Arguments(result).choice<OnError>("the handler's result", {"fail", "skip"});
      });
    };
  }
  options.skip_exceptions = [may_skip = given.function("skip_exceptions")](const std::exception& error) {
    const auto* raised = dynamic_cast<const Raised*>(&error);
    return raised != nullptr &&
           with_python([&] { return nb::cast<bool>(call(may_skip.get(), raised->exception.get())); });
  };
  return options;
}

/// Makes the engine of a `LoaderBase` available, and guards it against Python's other threads.
struct SharedLoader : LoaderBase {
  SharedLoader(detail::PlanPtr plan, LoaderOptions options)
      : LoaderBase(std::move(plan), std::move(options)) {}
  using LoaderBase::engine;

  std::recursive_mutex mutex;  ///< An error handler may look at the loader from inside `next`.
};

class PythonLoader {
 public:
  PythonLoader(const Plan& plan, nb::handle options_dict) {
    const Arguments given(options_dict);
    LoaderOptions options = loader_options_from(given);
    Plan own = plan;
    if (const auto count = given.get<unsigned>("shares"); count > 1) {
      const auto index = given.get<unsigned>("share");
      run_interruptibly([&] { own.steps = share_of(plan.steps, options, index, count); });
    }
    if (given.has("finish")) own = add_finish(own, given);
    unit_ = own.unit;
    // A thread that waits for a worker process uses no CPU, so there are extra ones for that.
    if (const auto waiting = given.get<unsigned>("waiting_threads"); waiting > 0) {
      const unsigned local_ranks = discover_rank(options.rank, options.world_size).local_size;
      options.threads = (options.threads != 0 ? options.threads : default_threads(local_ranks)) + waiting;
    }
    loader_ = std::make_shared<SharedLoader>(own.steps, std::move(options));
  }
  PythonLoader(const PythonLoader&) = delete;
  PythonLoader& operator=(const PythonLoader&) = delete;
  ~PythonLoader() {
    finish_soon([loader = std::move(loader_)] {});
  }

  /// Runs something that does not wait.
  template <class Action>
  auto quickly(Action action) {
    const std::unique_lock lock = lock_loader();
    return action(*loader_);
  }

  /// Runs something that may wait for a server or for the engine's threads.
  template <class Action>
  auto patiently(Action action) {
    const std::unique_lock lock = lock_loader();
    decltype(action(*loader_)) result{};
    run_interruptibly([&] { result = action(*loader_); });
    return result;
  }

  /// The next item, or `end`.
  nb::object next(std::uint64_t ticket, const nb::object& end) {
    std::optional<Item> item;
    const auto has_answer = [&] {
      const Unlocked unlocked;
      const std::scoped_lock lock(loader_->mutex);
      if (!loader_->engine()->wait_until(ticket, detail::Clock::now() + std::chrono::milliseconds(50)))
        return false;
      item = loader_->engine()->next(ticket);
      return true;
    };
    while (!has_answer()) {
      if (PyErr_CheckSignals() != 0) throw nb::python_error();
    }
    return item ? to_python(*item, unit_) : end;
  }

  /// Ends the epoch with that ticket, or else any epoch along with what it has read ahead for the next.
  void stop(std::optional<std::uint64_t> ticket) {
    finish_soon([loader = loader_, ticket] {
      const std::scoped_lock lock(loader->mutex);
      ticket ? loader->engine()->stop(*ticket) : loader->engine()->stop_all();
    });
  }

 private:
  std::unique_lock<std::recursive_mutex> lock_loader() {
    const Unlocked unlocked;
    return std::unique_lock(loader_->mutex);
  }

  std::shared_ptr<SharedLoader> loader_;
  Unit unit_ = Unit::other;
};

/// A Python object with `rank`, `size` and `sum(array)`.
class PythonGroup final : public Group {
 public:
  explicit PythonGroup(nb::handle group) : group_(group) {}
  unsigned rank() const override { return nb::cast<unsigned>(group_.attr("rank")); }
  unsigned size() const override { return nb::cast<unsigned>(group_.attr("size")); }
  void sum(std::span<std::int64_t> values) override {
    const Array array = Array::of(std::vector(values.begin(), values.end()));
    call(group_.attr("sum"), to_python(array));
    std::ranges::copy(array.values<std::int64_t>(), values.begin());
  }

 private:
  nb::handle group_;
};

nb::tuple stats_to_python(const LoaderStats& stats) {
  nb::list stages;
  nb::list queues;
  for (const auto& stage : stats.stages)
    stages.append(nb::make_tuple(stage.name, stage.items, stage.seconds, stage.on_pool));
  for (const auto& queue : stats.queues)
    queues.append(nb::make_tuple(queue.name, queue.fill, queue.starved_seconds, queue.blocked_seconds));
  return nb::make_tuple(stages, queues, stats.threads, stats.wait_seconds, stats.pool_cpu_seconds,
                        stats.serial_cpu_seconds);
}

nb::tuple rank_to_python(const RankInfo& rank) {
  return nb::make_tuple(rank.rank, rank.world_size, rank.local_rank, rank.local_size);
}

/// Lists the shards where Ctrl-C can stop it. A failure is left for the collective to find and to share.
void prepare_for_collective(PythonLoader& loader) {
  try {
    loader.patiently([](SharedLoader& own) { return own.rank(); });
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch)
  }
}

void bind_collectives(nb::module_& module) {
  module.def("check_agreement", [](PythonLoader& loader, std::uint64_t epoch, nb::handle group) {
    PythonGroup ranks(group);
    prepare_for_collective(loader);
    loader.quickly([&](SharedLoader& own) { check_agreement(own, epoch, ranks); });
  });
  module.def("gather_states", [](PythonLoader& loader, nb::handle group) {
    PythonGroup ranks(group);
    loader.patiently([](SharedLoader& own) { return own.state(); });  // The first state may ask a server.
    return to_python(Value(loader.quickly([&](SharedLoader& own) { return gather_states(own, ranks); })));
  });
  module.def("sum_metrics", [](const nb::dict& own, nb::handle group) {
    PythonGroup ranks(group);
    Metrics metrics;
    for (const auto& [name, value] : own) metrics[text_of(name)] = static_cast<double>(nb::float_(value));
    nb::dict sums;
    for (const auto& [name, value] : sum_metrics(metrics, ranks)) sums[to_str(name)] = value;
    return sums;
  });
  module.def(
      "agree_on_step",
      [](nb::handle group, bool until_first, std::optional<std::size_t> samples, nb::handle exception) {
        PythonGroup ranks(group);
        std::exception_ptr failure;
        try {
          if (!exception.is_none()) {
            with_python([&] {
              PyErr_SetObject(exception.type().ptr(), exception.ptr());
              throw nb::python_error();
            });
          }
        } catch (const std::exception&) {
          failure = std::current_exception();
        }
        return detail::agree_on_step(ranks, until_first ? JoinUntil::first : JoinUntil::last, samples,
                                     failure);
      },
      "group"_a, "until_first"_a, "samples"_a.none(), "exception"_a.none());
}

}  // namespace

void bind_loader(nb::module_& module) {
  using Loader = PythonLoader;
  using Own = SharedLoader;
  nb::class_<Loader>(module, "Loader")
      .def(nb::init<const Plan&, nb::handle>())
      .def("start",
           [](Loader& self, std::uint64_t epoch) {
             return self.patiently([&](Own& own) { return own.engine()->start(epoch); });
           })
      .def("next", &Loader::next)
      .def("stop", &Loader::stop, "ticket"_a.none())
      .def("rank",
           [](Loader& self) { return rank_to_python(self.patiently([](Own& own) { return own.rank(); })); })
      .def("length",
           [](Loader& self, std::uint64_t epoch) {
             return self.patiently([&](Own& own) { return own.length(epoch); });
           })
      .def("next_epoch",
           [](Loader& self) { return self.patiently([](Own& own) { return own.next_epoch(); }); })
      .def(
          "has_given_all",
          [](Loader& self) { return self.patiently([](Own& own) { return own.engine()->has_given_all(); }); })
      .def("progress",
           [](Loader& self) {
             return self.quickly([](Own& own) {
               return nb::make_tuple(own.current_epoch(), own.position(), own.finished(), own.real_samples());
             });
           })
      .def(
          "state",
          [](Loader& self) { return to_python(Value(self.patiently([](Own& own) { return own.state(); }))); })
      .def("resume",
           [](Loader& self, nb::handle text) {
             const Value states = decode_json(bytes_from(text), {});
             self.patiently([&](Own& own) {
               own.resume(states.json());
               return true;
             });
           })
      .def("skipped",
           [](Loader& self) {
             const SkipCounts counts = self.quickly([](Own& own) { return own.skipped(); });
             return nb::make_tuple(counts.samples, counts.shards, counts.samples_in_shards,
                                   to_python(Value(nlohmann::json(counts.by_stage))));
           })
      .def("stats", [](Loader& self) {
        return stats_to_python(self.patiently([](Own& own) { return own.stats(); }));
      });
  module.def("discover_rank", [] { return rank_to_python(discover_rank()); });
  bind_collectives(module);
}

}  // namespace wds::python
