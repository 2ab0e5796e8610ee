#pragma once

#include <exception>
#include <string>

#include "core/text.hpp"

namespace wds {

/// An error of libtorch without the stack trace that follows it.
inline std::string first_line(const std::exception& error) {
  return std::string(split(error.what(), '\n')[0]);
}

}  // namespace wds
