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

}  // namespace pinfeed::python
