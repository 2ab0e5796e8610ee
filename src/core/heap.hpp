#pragma once

namespace wds {

/// Gives the free memory of glibc's arenas back to the system. With another C library it does nothing.
void trim_heap();

}  // namespace wds
