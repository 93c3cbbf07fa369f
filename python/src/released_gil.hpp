#pragma once

#include <Python.h>
#include <unistd.h>

#include "messages.hpp"

namespace pinfeed::python {

/// Releases the GIL while it lives. During its shutdown, Python before 3.14 unwinds a daemon thread
/// that asks for the GIL, which in a destructor would abort the process. Such a thread stops here.
class ReleasedGil {
 public:
  ReleasedGil() = default;
  ReleasedGil(const ReleasedGil&) = delete;
  ReleasedGil& operator=(const ReleasedGil&) = delete;
  ~ReleasedGil() {
    try {
      PyEval_RestoreThread(thread_);
    } catch (...) {
      for (;;) pause();
    }
    pass_on_log_lines();
  }

 private:
  PyThreadState* thread_ = PyEval_SaveThread();
};

/// Takes the GIL while it lives, and stops such a thread in the same way.
class HeldGil {
 public:
  HeldGil() {
    try {
      state_ = PyGILState_Ensure();
    } catch (...) {
      for (;;) pause();
    }
  }
  HeldGil(const HeldGil&) = delete;
  HeldGil& operator=(const HeldGil&) = delete;
  ~HeldGil() { PyGILState_Release(state_); }

 private:
  PyGILState_STATE state_;
};

}  // namespace pinfeed::python
