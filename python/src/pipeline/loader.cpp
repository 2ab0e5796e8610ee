#include "pipeline/loader.hpp"

#include <nanobind/stl/string.h>

#include <nlohmann/json.hpp>

#include "codec/formats.hpp"
#include "core/graph_capture.hpp"
#include "values/exceptions.hpp"
#include "values/objects.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

using namespace nb::literals;

/// Memory from a Python function, which takes a size and returns an object that has it, and its address.
Allocator allocator_from(const Object& allocate) {
  return [allocate](std::size_t size) {
    const OutsideGraphCapture outside_capture;
    return with_python([&] {
      const nb::object result = allocate.get()(size);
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
      .io = io_options_from(given.nested("io")),
      .replicas = given.get<unsigned>("replicas"),
      .memory_budget = given.get<std::size_t>("memory_budget"),
      .pad_batches = given.get<bool>("pad_batches"),
      .process = {given.get<unsigned>("share"), given.get<unsigned>("shares")},
      .waiting_threads = given.get<unsigned>("waiting_threads")};
  if (given.has("batch_memory")) options.batch_memory = allocator_from(given.function("batch_memory"));
  if (given.has("error_handler")) {
    options.error_handler = [handle = given.function("error_handler")](const Fault& fault) {
      return with_python([&] {
        nb::dict result;
        result["the handler's result"] =
            handle.get()(to_str(fault.stage), fault.loses_shard, to_str(fault.message));
        return Arguments(result).choice<OnError>("the handler's result", {"fail", "skip"});
      });
    };
  }
  options.skip_exceptions = [may_skip = given.function("skip_exceptions")](const std::exception& error) {
    const auto* raised = dynamic_cast<const Raised*>(&error);
    return raised != nullptr &&
           with_python([&] { return nb::cast<bool>(may_skip.get()(raised->exception.get())); });
  };
  return options;
}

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

}  // namespace

PythonLoader::PythonLoader(const Plan& plan, nb::handle options_dict) {
  const Arguments given(options_dict);
  LoaderOptions options = loader_options_from(given);
  Plan own = plan;
  if (given.has("finish")) own = add_finish(own, given);
  unit_ = own.unit;
  loader_ = std::make_shared<SharedLoader>(own.steps, std::move(options));
}

PythonLoader::~PythonLoader() {
  finish_soon([loader = std::move(loader_)] {});
}

nb::object PythonLoader::peek(std::uint64_t ticket, const nb::object& end) {
  std::optional<Item> item;
  const auto look = [&](SharedLoader& own) {
    detail::Engine& engine = *own.engine();
    const auto deadline = detail::Clock::now() + between_signal_checks;
    if (!engine.wait_until(ticket, deadline)) return false;
    if (engine.peek() != nullptr) item = *engine.peek();
    return item || (!engine.next(ticket) && engine.wait_for_ranks(ticket, deadline));
  };
  while (!here(look)) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
  }
  peeked_samples_ = item ? item->real_samples : 0;
  return item ? to_python(*item, unit_) : end;
}

// The item is ready, so this does not wait and can keep the interpreter's lock.
void PythonLoader::hand_over(std::uint64_t ticket) {
  if (PyErr_CheckSignals() != 0) throw nb::python_error();
  guarded([&] { return loader_->engine()->next(ticket).has_value(); });
}

nb::object PythonLoader::item_at(std::uint64_t step, std::optional<std::uint64_t> epoch,
                                 std::optional<unsigned> rank) {
  return to_python(patiently([&](SharedLoader& own) {
                     return own.engine()->item_at(step, {epoch, rank});
                   }),
                   unit_);
}

void PythonLoader::stop(std::optional<std::uint64_t> ticket) {
  finish_soon([loader = loader_, ticket] {
    const std::scoped_lock lock(loader->mutex);
    ticket ? loader->engine()->stop(*ticket) : loader->engine()->stop_all();
  });
}

PythonLoader::Lock PythonLoader::lock_loader() {
  Lock lock(loader_->mutex, std::try_to_lock);
  const auto try_for_a_moment = [&] {
    const Unlocked unlocked;
    return lock.try_lock_for(between_signal_checks);
  };
  const auto start = detail::Clock::now();
  while (!lock && !try_for_a_moment()) {
    if (PyErr_CheckSignals() != 0) throw nb::python_error();
    // Whoever holds the lock may be waiting for this very thread.
    if (is_engine_thread() && detail::Clock::now() > start + std::chrono::seconds(2))
      throw UsageError(
          "a function of the pipeline has called its loader while that was busy; do that in the training "
          "loop");
  }
  return lock;
}

void bind_loader(nb::module_& module) {
  using Loader = PythonLoader;
  using Own = SharedLoader;
  nb::class_<Loader>(module, "Loader")
      .def(nb::init<const Plan&, nb::handle>())
      .def(
          "start",
          [](Loader& self, std::uint64_t epoch, nb::handle store) {
            const std::shared_ptr<Store> native = store.is_none() ? nullptr : store_from(store);
            return self.patiently([&](Own& own) {
              own.engine()->use_store(native);
              return own.engine()->start(epoch);
            });
          },
          "epoch"_a, "store"_a.none())
      .def("peek", &Loader::peek)
      .def("item_at", &Loader::item_at, "step"_a, "epoch"_a.none(), "rank"_a.none())
      .def(
          "skip",
          [](Loader& self, std::uint64_t steps, std::optional<std::uint64_t> epoch) {
            return self.patiently([&](Own& own) { return own.skip(steps, epoch); });
          },
          "steps"_a, "epoch"_a.none())
      .def("peeked_samples", &Loader::peeked_samples)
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
      .def("progress", &Loader::progress)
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
      .def("continue_from",
           [](Loader& self, nb::handle text) {
             const Value states = decode_json(bytes_from(text), {});
             return to_python(Value(
                 self.patiently([&](Own& own) { return nlohmann::json(own.continue_from(states.json())); })));
           })
      .def("sources",
           [](Loader& self) {
             nb::list rows;
             for (const SourceReport& source : self.patiently([](Own& own) { return own.sources(); }))
               rows.append(nb::make_tuple(to_str(source.name), source.items, source.amount, source.passes));
             return rows;
           })
      .def("skipped",
           [](Loader& self) {
             const SkipCounts counts = self.here([](Own& own) { return own.skipped(); });
             return nb::make_tuple(counts.samples, counts.shards, counts.samples_in_shards,
                                   to_python(Value(nlohmann::json(counts.by_stage))));
           })
      .def("stats", [](Loader& self) {
        return stats_to_python(self.patiently([](Own& own) { return own.stats(); }));
      });
  module.def("unshared", unshared, "object"_a.none());
  module.def("hand_over", [](const nb::tuple& step) -> nb::object {
    if (!step[0].is_none()) nb::cast<Loader&>(step[0]).hand_over(nb::cast<std::uint64_t>(step[1]));
    return step[2];
  });
  module.def(
      "discover_rank",
      [](std::optional<unsigned> rank, std::optional<unsigned> world_size) {
        return rank_to_python(discover_rank(rank, world_size));
      },
      "rank"_a.none(), "world_size"_a.none());
}

}  // namespace wds::python
