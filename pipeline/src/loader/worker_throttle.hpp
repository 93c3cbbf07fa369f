#pragma once

#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

/// Decides from the loader's statistics how many of its workers stay awake.
class WorkerThrottle {
 public:
  explicit WorkerThrottle(int workers) : workers_(workers), active_workers_(workers) {}

  /// Takes the statistics so far, and acts on what has changed since it last did.
  void observe(const LoaderStats& stats);
  int active_workers() const noexcept { return active_workers_; }

 private:
  int workers_;
  int active_workers_;
  LoaderStats last_;
};

}  // namespace pinfeed::detail
