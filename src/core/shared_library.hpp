#pragma once

#include <string>

namespace wds {

/// A library that is loaded only when a file needs it, and then stays. So programs start without its cost,
/// and the Python wheel need not bundle it or take on its licence.
class SharedLibrary {
 public:
  /// Throws a `UsageError` if it is not installed. `purpose` is what needs it, and `packages` how to get it.
  SharedLibrary(const char* file, const std::string& purpose, const std::string& packages);

  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address_of(name));
  }

 private:
  void* address_of(const char* name) const;

  void* handle_;
};

/// Throws the `UsageError` for a format whose library's headers were not there at build time.
[[noreturn]] void refuse_format_left_out(const std::string& purpose, const std::string& package);

}  // namespace wds

/// Declares a member that points to the function of the same name in `library`.
// NOLINTNEXTLINE(bugprone-macro-parentheses)
#define WDS_FUNCTION(library, name) decltype(&::name) name = library.find<decltype(::name)>(#name)
