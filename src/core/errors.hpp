#pragma once

#include <exception>
#include <string>

#include "wds/core/error.hpp"
#include "wds/core/value.hpp"

namespace wds {

/// Whether an `errno` value says that this machine has run out of something, which is no fault of the data.
bool is_shortage(int code);

/// Throws a `ResourceError` for such a value, and otherwise an `IoError` that ends in `way_on`.
[[noreturn]] void throw_system_error(const std::string& failure, int code, const std::string& way_on);

/// Inside a handler of `std::exception`: throws that exception as one of ours, with `place` before its
/// message and the original nested in it. One that is not ours becomes a `FunctionError`.
[[noreturn]] void rethrow_at(const std::string& place);

/// The same without throwing, and one of ours stays as it is, since it names its place already.
std::exception_ptr current_error_at(const std::string& place);

/// If the field `name` is missing only because a file's name had a further dot, says so. Otherwise it is
/// empty.
std::string advice_on_dot(const Fields& fields, std::string_view name);

}  // namespace wds
