#pragma once

#include <pinfeed/detail/job.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

/// Runs a Python object's start(id), run(slot) and stop() in worker processes, and its forked()
/// in those and in the fork server. It holds no reference, so that it can be destroyed without the
/// GIL: the object must live until the fork.
class PythonJob final : public detail::Job {
 public:
  explicit PythonJob(nb::handle worker) : worker_(worker) {}

  void start(int worker) override;
  void run(detail::Run& run) override;
  void stop(int worker) noexcept override;
  void before_fork() noexcept override;
  void after_fork(bool in_child) noexcept override;

 private:
  nb::handle worker_;
  PyGILState_STATE gil_ = PyGILState_UNLOCKED;
};

void bind_slot(nb::module_& module);

}  // namespace pinfeed::python
