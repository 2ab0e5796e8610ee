// What all ranks do together.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "pipeline/loader.hpp"
#include "values/exceptions.hpp"
#include "wds/core/error.hpp"
#include "wds/pipeline/join.hpp"

namespace wds::python {
namespace {

/// A Python object with `rank`, `size` and `sum(array)`.
class PythonGroup final : public Group {
 public:
  explicit PythonGroup(nb::handle group)
      : group_(group),
        rank_(nb::cast<unsigned>(group.attr("rank"))),
        size_(nb::cast<unsigned>(group.attr("size"))) {}
  unsigned rank() const override { return rank_; }
  unsigned size() const override { return size_; }
  void sum(std::span<std::int64_t> values) override {
    const Array array = Array::of(std::vector(values.begin(), values.end()));
    with_python([&] { group_.attr("sum")(to_python(array)); });
    std::ranges::copy(array.values<std::int64_t>(), values.begin());
  }

 private:
  nb::handle group_;
  unsigned rank_;
  unsigned size_;
};

class PythonStore final : public Store {
 public:
  explicit PythonStore(nb::handle store)
      : store_(store),
        timeout_(nb::cast<std::int64_t>(store.attr("timeout_milliseconds"))),
        is_for_one_epoch_(!store.attr("epoch_name").is_none()) {}

  std::string set_if_absent(const std::string& key, const std::string& value) override {
    return reach([&] { return text_of(store_.get().attr("set_if_absent")(to_str(key), to_str(value))); });
  }
  std::int64_t add(const std::string& key, std::int64_t amount) override {
    return reach([&] { return nb::cast<std::int64_t>(store_.get().attr("add")(to_str(key), amount)); });
  }
  bool is_for_one_epoch() const override { return is_for_one_epoch_; }
  std::chrono::milliseconds timeout() const override { return timeout_; }

 private:
  /// torch reports a store that cannot be reached with a `RuntimeError`.
  template <class Action>
  static std::invoke_result_t<Action> reach(Action action) {
    return with_python([&] {
      try {
        return action();
      } catch (nb::python_error& error) {
        if (!error.matches(PyExc_RuntimeError)) throw;
        throw GroupError(text_of(nb::str(error.value())));
      }
    });
  }

  Object store_;
  std::chrono::milliseconds timeout_;
  bool is_for_one_epoch_;
};

void agree(PythonLoader& loader, std::uint64_t epoch, nb::handle group) {
  PythonGroup ranks(group);
  try {  // The shards are listed where Ctrl-C can stop it.
    loader.patiently([](SharedLoader& own) { return own.rank(); });
  } catch (const Error&) {  // The collective meets this error again, and tells the other ranks.
  }
  loader.here([&](SharedLoader& own) {
    check_agreement(own, epoch, ranks);
    return true;
  });
}

nb::object gather(nb::handle own_state, nb::handle group) {
  PythonGroup ranks(group);
  return to_python(Value(detail::gather_given_states(nlohmann::json::parse(text_of(own_state)), ranks)));
}

nb::dict sum(const nb::dict& own, nb::handle group) {
  PythonGroup ranks(group);
  Metrics metrics;
  for (const auto& [name, value] : own) metrics[text_of(name)] = static_cast<double>(nb::float_(value));
  nb::dict sums;
  for (const auto& [name, value] : sum_metrics(metrics, ranks)) sums[to_str(name)] = value;
  return sums;
}

std::exception_ptr as_failure(nb::handle exception) try {
  if (exception.is_none()) return nullptr;
  PyErr_SetObject(exception.type().ptr(), exception.ptr());
  nb::python_error error;
  throw_raised(error, Purpose::function);
} catch (const std::exception&) {
  return std::current_exception();
}

std::optional<std::size_t> agree_on_step(nb::handle group, bool until_first,
                                         std::optional<std::size_t> samples, nb::handle exception) {
  PythonGroup ranks(group);
  return detail::agree_on_step(ranks, until_first ? JoinUntil::first : JoinUntil::last, samples,
                               as_failure(exception));
}

}  // namespace

std::shared_ptr<Store> store_from(nb::handle store) { return std::make_shared<PythonStore>(store); }

void bind_collectives(nb::module_& module) {
  module.def("check_agreement", agree).def("gather_states", gather).def("sum_metrics", sum);
  module.def("agree_on_step", agree_on_step, nb::arg("group"), nb::arg("until_first"),
             nb::arg("samples").none(), nb::arg("exception").none());
}

}  // namespace wds::python
