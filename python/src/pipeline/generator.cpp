// A Python generator as a stage.

#include <thread>

#include "core/errors.hpp"
#include "core/text.hpp"
#include "pipeline/plan.hpp"
#include "values/exceptions.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

/// The stage's input. Its cursor owns it, so the generator's iterator holds only a weak pointer.
struct GeneratorInput {
  std::unique_ptr<detail::Pull> items;
  Unit unit = Unit::sample;
  std::exception_ptr failure{};  ///< It is thrown again even if the generator has caught it.
  std::string last_place{};
  std::thread::id reader{};  ///< The thread that is running the generator. The interpreter's lock guards it.
  Object reseed{};           ///< Gets the new key of the stage's random numbers, if it draws any.
  std::uint64_t key = 0;

  /// A checkpoint changes the key, and so does each output between it and the next input.
  void follow_key() {
    if (std::exchange(key, items->key()) != items->key() && reseed.get()) reseed.get()(key);
  }
};

class InputIterator {
 public:
  explicit InputIterator(const std::shared_ptr<GeneratorInput>& input) : input_(input) {}

  nb::object next() {
    const std::shared_ptr<GeneratorInput> input = own_input();
    if (!input) throw nb::stop_iteration();
    std::optional<Item> item;
    try {
      const Unlocked unlocked;
      if (!input->failure) item = input->items->next();
    } catch (...) {
      input->failure = std::current_exception();
    }
    if (input->failure) std::rethrow_exception(input->failure);
    if (!item) throw nb::stop_iteration();
    if (input->unit == Unit::sample) input->last_place = item->as<Sample>().place() + ", ";
    return to_python(*item, input->unit);
  }

  void checkpoint() {
    const std::shared_ptr<GeneratorInput> input = own_input();
    if (!input) return;
    input->items->checkpoint();
    input->follow_key();
  }

  void on_new_key(const nb::object& reseed) {
    if (const std::shared_ptr<GeneratorInput> input = own_input()) input->reseed = Object(reseed);
  }

 private:
  /// Null once the stage has been closed.
  std::shared_ptr<GeneratorInput> own_input() const {
    std::shared_ptr<GeneratorInput> input = input_.lock();
    if (!input || input->reader == std::this_thread::get_id()) return input;
    throw UsageError(
        "a stage's input can only be read by the stage itself, not from another thread; to work on items in "
        "parallel, use map()");
  }

  std::weak_ptr<GeneratorInput> input_;
};

class GeneratorStage {
 public:
  GeneratorStage(Object start, std::string name, Unit output, GeneratorInput input, const Context& context)
      : start_(std::move(start)),
        name_(std::move(name)),
        output_(output),
        context_(context),
        input_(std::make_shared<GeneratorInput>(std::move(input))) {}

  bool next(Item& item) {
    bool gave = false;
    try {
      gave = with_python([&] { return advance(item); });
    } catch (const std::exception&) {
      if (!input_->failure) rethrow_at(cat(input_->last_place, "in the stage ", quote(name_)));
    }
    if (input_->failure) std::rethrow_exception(input_->failure);
    return gave;
  }

 private:
  bool advance(Item& item) {
    input_->reader = std::this_thread::get_id();
    if (!outputs_.get()) {
      const nb::tuple place = nb::make_tuple(context_.rank, context_.world_size, context_.worker,
                                             context_.workers, context_.epoch, context_.seed);
      input_->key = input_->items->key();
      outputs_ = Object(nb::iter(start_.get()(input_->key, InputIterator(input_), place)));
    }
    input_->follow_key();
    const nb::object end = nb::ellipsis();
    const nb::object output = nb::builtins()["next"](outputs_.get(), end);
    input_->reader = {};
    if (output.is(end)) return false;
    assign(item, output_, output, nullptr);
    return true;
  }

  Object start_;
  std::string name_;
  Unit output_;
  Context context_;
  Object outputs_;  // It is destroyed after the input, so a `finally` clause cannot read any more.
  std::shared_ptr<GeneratorInput> input_;
};

}  // namespace

Plan add_generator(const Plan& plan, const Arguments& arguments) {
  const Unit output =
      arguments.has("gives") ? arguments.choice<Unit>("gives", {"shards", "samples", "batches"}) : plan.unit;
  const std::string name = arguments.text("name");
  auto open = [=, start = arguments.function("function"), unit = plan.unit](
                  std::unique_ptr<detail::Pull> input, const Context& context) {
    const auto stage = std::make_shared<GeneratorStage>(start, name, output,
                                                        GeneratorInput{std::move(input), unit}, context);
    return detail::Custom{[stage](Item& item) { return stage->next(item); }, {}};
  };
  auto step = detail::custom_step(name, output, {arguments.get<bool>("keeps_count")}, std::move(open),
                                  SeededFunction(arguments.function("function")).draws());
  Plan longer = plan.then(std::move(step), output);
  longer.holds_objects = true;
  return longer;
}

void bind_generator_input(nb::module_& module) {
  nb::class_<InputIterator>(module, "Upstream")
      .def("__iter__", [](nb::handle self) { return self; })
      .def("__next__", &InputIterator::next)
      .def("checkpoint", &InputIterator::checkpoint)
      .def("_on_new_key", &InputIterator::on_new_key);
}

}  // namespace wds::python
