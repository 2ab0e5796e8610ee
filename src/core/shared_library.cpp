#include "core/shared_library.hpp"

#include <dlfcn.h>

#include "core/text.hpp"
#include "wds/core/error.hpp"

namespace wds {

SharedLibrary::SharedLibrary(const char* file, const std::string& purpose, const std::string& packages,
                             NeededBy needed_by)
    : handle_(::dlopen(file, RTLD_NOW | RTLD_LOCAL)) {
  if (handle_ != nullptr) return;
  const std::string message =
      cat(purpose, " needs ", file, ", which could not be loaded (", printable(::dlerror()), "); install ",
          packages, ", or build libwds against the version that you have");
  if (needed_by == NeededBy::sample) throw DataError(message);
  throw UsageError(message);
}

void* SharedLibrary::address_of(const char* name) const {
  void* address = ::dlsym(handle_, name);
  if (address == nullptr)
    throw UsageError(cat("an installed library lacks the function ", name, "; upgrade it"));
  return address;
}

void refuse_format_left_out(const std::string& purpose, const std::string& package) {
  throw DataError(cat("this libwds was built without support for ", purpose, "; install ", package,
                      " and build it again"));
}

}  // namespace wds
