#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "wds/core/array.hpp"

namespace wds {

/// What the header of an npy file says. It is a Python dictionary, written as source code.
struct NpyHeader {
  static constexpr std::size_t most_dimensions = 64;  ///< As in NumPy.

  /// Throws `DataError`, also for an array of Python objects, which would be a pickle.
  static NpyHeader parse(std::string_view text);

  std::string descr;  ///< As the header spells it, with its quotes or brackets.
  std::string code;   ///< Without the quotes, such as "<f4". It is empty for records.
  std::int64_t element_bytes = 0;
  bool is_column_major = false;
  Shape shape;
};

[[noreturn]] void refuse_npy(const std::string& cause);

}  // namespace wds
