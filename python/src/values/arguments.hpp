#pragma once

#include <nanobind/stl/optional.h>
#include <nanobind/stl/vector.h>

#include <initializer_list>
#include <optional>
#include <type_traits>

#include "values/interpreter.hpp"
#include "wds/augment.hpp"
#include "wds/codec/decoder.hpp"
#include "wds/core/padding.hpp"
#include "wds/format/shard.hpp"
#include "wds/io/options.hpp"

namespace wds::python {

/// The arguments of a call, by name. The Python layer passes them as one dict, in which each of its option
/// classes has become a dict too. A wrong argument gives an error that names it.
class Arguments {
 public:
  explicit Arguments(nb::handle dict);

  nb::object operator[](const char* name) const;
  bool has(const char* name) const { return dict_.contains(name) && !(*this)[name].is_none(); }
  Arguments nested(const char* name) const { return Arguments((*this)[name]); }

  template <class T>
  T get(const char* name) const {
    T value{};
    if (!nb::try_cast(number_or_list(name, std::is_same_v<T, bool>), value))
      refuse(name, std::is_same_v<T, bool>   ? "True or False"
                   : std::is_integral_v<T>   ? "a whole number that is neither negative nor too large"
                   : std::is_arithmetic_v<T> ? "a number"
                                             : "a list of numbers");
    return value;
  }

  /// A list of at least `least` numbers. Those that it lacks are taken from `all`.
  template <class Number, std::size_t Size>
  std::array<Number, Size> numbers(const char* name, std::size_t least = Size,
                                   std::array<Number, Size> all = {}) const {
    const auto given = get<std::vector<Number>>(name);
    if (given.size() < least || given.size() > Size) refuse_count(name, given.size(), least, Size);
    std::copy(given.begin(), given.end(), all.begin());
    return all;
  }

  /// Nothing for None.
  template <class T>
  std::optional<T> optional(const char* name) const {
    return has(name) ? std::optional(get<T>(name)) : std::nullopt;
  }

  /// These are empty for None. A single text counts as a list of one.
  std::string text(const char* name) const;
  std::vector<std::string> texts(const char* name) const;

  /// `names` are those of the enumeration's values, in order.
  template <class Enum>
  Enum choice(const char* name, std::initializer_list<std::string_view> names) const {
    return static_cast<Enum>(index_among(name, names));
  }

  Object function(const char* name) const;

 private:
  /// The argument, or None if nanobind would convert it in a way that the user cannot have meant.
  nb::object number_or_list(const char* name, bool is_flag) const;
  std::size_t index_among(const char* name, std::initializer_list<std::string_view> names) const;
  [[noreturn]] static void refuse_count(const char* name, std::size_t count, std::size_t least,
                                        std::size_t most);
  [[noreturn]] void refuse(const char* name, const char* expected) const;

  nb::dict dict_;
};

/// A function that takes a seed before its argument. Only one with a parameter `rng` uses up a random number,
/// which is how a later cache knows that it draws. The others still get the seed, for the global generators
/// of a process.
class SeededFunction {
 public:
  explicit SeededFunction(Object function)
      : function_(std::move(function)),
        draws_(nb::cast<bool>(nb::getattr(function_.get(), "draws", nb::bool_(true)))) {}

  bool draws() const { return draws_; }
  nb::object operator()(Random& random, const nb::object& argument) const {
    return function_.get()(draws_ ? random.bits() : Random(random).bits(), argument);
  }

 private:
  Object function_;
  bool draws_;
};

/// The library's option structs, from the arguments of the same names.
ReadOptions read_options_from(const Arguments& arguments);
Limits limits_from(const Arguments& limits);
IoOptions io_options_from(const Arguments& io);
Padding padding_from(const Arguments& arguments);
std::vector<augment::Augmentation> augmentations_in(const Arguments& arguments);
std::vector<Decoder> decoders_from(nb::handle list);

}  // namespace wds::python
