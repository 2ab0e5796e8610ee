#pragma once

namespace wds {

/// While it lives, this thread's CUDA calls neither fail nor do harm if another thread captures a graph. By
/// default, CUDA forbids every thread to allocate or to wait during a capture. Without CUDA it does nothing.
class OutsideGraphCapture {
 public:
  OutsideGraphCapture() { exchange_mode(); }
  OutsideGraphCapture(const OutsideGraphCapture&) = delete;
  OutsideGraphCapture& operator=(const OutsideGraphCapture&) = delete;
  ~OutsideGraphCapture() { exchange_mode(); }

 private:
  void exchange_mode();

  int other_mode_ = 1;  // At first it is CU_STREAM_CAPTURE_MODE_THREAD_LOCAL.
};

}  // namespace wds
