#pragma once

#include <pinfeed/detail/job.hpp>
#include <pinfeed/detail/kept_heap.hpp>
#include <pinfeed/detail/slot_files.hpp>

#include "bindings.hpp"

namespace pinfeed::python {

/// Runs a Python object's start(id), run(slot) and stop() in worker processes, and its forked()
/// in those and in the fork server. It holds no reference, so that it can be destroyed without the
/// GIL: the object must live until the fork.
class PythonJob final : public detail::Job {
 public:
  PythonJob(nb::handle worker, std::shared_ptr<detail::Spawner> spawner)
      : worker_(worker), spawner_(std::move(spawner)) {}

  /// Not for a job that runs in the user's own process.
  void keep_heap() noexcept { heap_.emplace(); }
  std::shared_ptr<detail::Spawner> spawner() const override { return spawner_; }
  void start(int worker) override;
  void run(detail::Run& run) override;
  void stop(int worker) noexcept override;
  void before_fork() noexcept override;
  void after_fork(bool in_child) noexcept override;

 private:
  nb::handle worker_;
  std::shared_ptr<detail::Spawner> spawner_;
  std::optional<detail::KeptHeap> heap_;
  vision::detail::SlotFiles files_;
  PyGILState_STATE gil_ = PyGILState_UNLOCKED;
  bool collects_ = false;
};

void bind_job(nb::module_& module);

}  // namespace pinfeed::python
