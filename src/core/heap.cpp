#include "core/heap.hpp"

#include <malloc.h>

namespace wds {

void trim_heap() {
#ifdef __GLIBC__
  // Under another allocator, such as a preloaded jemalloc, the first call sets up glibc's own. Two threads
  // that did so at once would corrupt it.
  [[maybe_unused]] static const int first_call = ::malloc_trim(0);
  ::malloc_trim(0);
#endif
}

}  // namespace wds
