#pragma once

#include <string>

/// macOS writes an accented letter as two characters, and most other systems as one. Text that is not UTF-8
/// stays as it is.
namespace wds::cli {

/// The text in Unicode's normal form C.
std::string composed(const std::string& text);

/// The same without case and without variants such as wide letters, for comparing.
std::string caseless(const std::string& text);

}  // namespace wds::cli
