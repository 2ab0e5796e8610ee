// Before Python 3.14, an exiting interpreter ends any thread that asks for its lock with `pthread_exit`,
// which unwinds that thread's stack. Our destructors would then use Python's objects without the lock, and
// crash. That can happen wherever Python code runs, even in an object's `__bool__`.
//
// The unwinder asks the C++ runtime's personality routine what to do in each frame. The linker's `--wrap`
// sends that question here for all frames of this module, so the thread sleeps until the process ends, before
// any destructor has run. Python 3.14 does the same by itself.

#include <unistd.h>
#include <unwind.h>

#include <cstdint>

namespace wds::python {

using Personality = _Unwind_Reason_Code(int version, _Unwind_Action actions, std::uint64_t kind,
                                        _Unwind_Exception* exception, _Unwind_Context* context);
Personality usual_personality asm("__real___gxx_personality_v0");
Personality own_personality asm("__wrap___gxx_personality_v0");

_Unwind_Reason_Code own_personality(int version, _Unwind_Action actions, std::uint64_t kind,
                                    _Unwind_Exception* exception, _Unwind_Context* context) {
  while ((actions & _UA_FORCE_UNWIND) != 0) ::pause();  // NOLINT(bugprone-infinite-loop)
  return usual_personality(version, actions, kind, exception, context);
}

}  // namespace wds::python
