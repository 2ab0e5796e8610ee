#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "core/json_tree.hpp"

/// Rewrites what Python's `json` reads, but nlohmann's parser refuses.
namespace wds {

inline bool is_integer_text(std::string_view number) {
  return number.find_first_of(".eE") == std::string_view::npos;
}

/// Rewrites Python's NaN, Infinity and numbers of any size to null, and lists what each null then means.
std::string without_python_numbers(std::string_view text, std::vector<JsonTree>& nulls);

/// A program that cuts a UTF-16 text in the middle of an emoji leaves half of a pair of escapes. Python reads
/// that, and UTF-8 cannot hold it, so it becomes the replacement character.
std::string without_lone_surrogates(std::string text);

}  // namespace wds
