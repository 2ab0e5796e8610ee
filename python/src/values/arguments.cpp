#include "values/arguments.hpp"

#include <algorithm>

#include "core/text.hpp"
#include "values/exceptions.hpp"
#include "values/items.hpp"
#include "wds/core/error.hpp"

namespace wds::python {
namespace {

/// Functions come as weak proxies, which may be dead by now and whose type would mean nothing to the user.
bool is_function(nb::handle value) { return PyCallable_Check(value.ptr()) != 0; }

}  // namespace

Arguments::Arguments(nb::handle dict) {
  if (is_function(dict) || !nb::try_cast(dict, dict_))
    nb::raise_type_error("expected an option class, such as Padding or IoOptions, not %s",
                         is_function(dict) ? "a function" : nb::inst_name(dict).c_str());
}

nb::object Arguments::operator[](const char* name) const {
  if (!dict_.contains(name))
    nb::raise_type_error("these options have no '%s'; pass the right class, such as IoOptions or Padding",
                         name);
  return dict_[name];
}

void Arguments::refuse_count(const char* name, std::size_t count, std::size_t least, std::size_t most) {
  throw UsageError(
      cat(name, " has ", count, " numbers; give ", least, least < most ? cat(" to ", most) : ""));
}

void Arguments::refuse(const char* name, const char* expected) const {
  const nb::object value = (*this)[name];
  const std::string message = cat(name, " must be ", expected, ", not ",
                                  is_function(value) ? "a function" : printable(text_of(nb::repr(value))));
  if (PyLong_CheckExact(value.ptr()) && std::string_view(expected).starts_with("a whole"))
    throw UsageError(message);
  throw nb::type_error(message.c_str());
}

nb::object Arguments::number_or_list(const char* name, bool is_flag) const {
  nb::object value = (*this)[name];
  // With shuffle=True, the buffer would hold one sample.
  if (nb::isinstance<nb::str>(value) || (nb::isinstance<nb::bool_>(value) && !is_flag)) return nb::none();
  const bool is_whole = nb::isinstance<nb::float_>(value) && nb::cast<bool>(value.attr("is_integer")());
  return is_whole ? nb::int_(value) : value;  // People write sizes as 1e9.
}

std::string Arguments::text(const char* name) const {
  if (!has(name)) return {};
  if (!nb::isinstance<nb::str>((*this)[name])) refuse(name, "a str");
  return text_of((*this)[name]);
}

std::vector<std::string> Arguments::texts(const char* name) const {
  if (!has(name)) return {};
  const nb::object value = (*this)[name];
  if (nb::isinstance<nb::str>(value)) return {text(name)};
  if (!nb::isinstance<nb::list>(value)) refuse(name, "a str or a list of them");
  std::vector<std::string> all;
  for (const nb::handle element : value) {
    if (!nb::isinstance<nb::str>(element)) refuse(name, "a str or a list of them");
    all.push_back(text_of(element));
  }
  return all;
}

std::size_t Arguments::index_among(const char* name, std::initializer_list<std::string_view> names) const {
  const std::string given = text(name);
  const auto* found = std::ranges::find(names, given);
  if (found == names.end())
    throw UsageError(cat(name, " cannot be ", quote(given), "; use one of ", join(names)));
  return static_cast<std::size_t>(found - names.begin());
}

Object Arguments::function(const char* name) const {
  if (PyCallable_Check((*this)[name].ptr()) == 0) refuse(name, "a function");
  return Object((*this)[name]);
}

ReadOptions read_options_from(const Arguments& arguments) {
  ReadOptions options{.fields = arguments.texts("fields"),
                      .allow_missing_end_marker = arguments.get<bool>("allow_missing_end_marker")};
  if (!arguments.has("rename")) return options;
  options.rename = [rename = arguments.function("rename")](std::string_view name) {
    return with_python([&] {
      const nb::object renamed = rename.get()(to_str(name));
      return renamed.is_none() ? std::string() : text_of(renamed);
    });
  };
  return options;
}

Limits limits_from(const Arguments& limits) {
  const auto number = [&](const char* name) { return limits.get<std::uint64_t>(name); };
  return {.member_bytes = number("member_bytes"),
          .sample_bytes = number("sample_bytes"),
          .sample_fields = number("sample_fields"),
          .unpacked_bytes = number("unpacked_bytes"),
          .array_bytes = number("array_bytes"),
          .pixels = number("pixels"),
          .json_depth = number("json_depth"),
          .shards = number("shards")};
}

Padding padding_from(const Arguments& arguments) {
  if (!arguments.has("padding")) return {};
  const Arguments padding = arguments.nested("padding");
  return {padding.texts("fields"), padding.get<double>("value"), padding.get<std::size_t>("multiple")};
}

}  // namespace wds::python
