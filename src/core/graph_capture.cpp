#include "core/graph_capture.hpp"

#include <dlfcn.h>

namespace wds {

void OutsideGraphCapture::exchange_mode() {
  using Exchange = int(int*);
  // The driver is never loaded for this. A thread that uses CUDA before it is there finds it the next time.
  void* driver = ::dlopen("libcuda.so.1", RTLD_LAZY | RTLD_NOLOAD);
  if (driver == nullptr) return;
  auto* exchange = reinterpret_cast<Exchange*>(::dlsym(driver, "cuThreadExchangeStreamCaptureMode"));
  if (exchange != nullptr) exchange(&other_mode_);
  ::dlclose(driver);
}

}  // namespace wds
