#pragma once

#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

/// Decides from the loader's statistics how many of its workers stay awake, and how much of the
/// GPU's work they take.
class WorkerThrottle {
 public:
  /// With `feeds_gpu`, it leaves cores to the threads that launch device stages, if it can.
  explicit WorkerThrottle(int workers, bool feeds_gpu = false)
      : workers_(workers), active_workers_(workers), feeds_gpu_(feeds_gpu) {}

  /// Takes the statistics so far, and acts on what has changed since it last did.
  void observe(const LoaderStats& stats);
  int active_workers() const noexcept { return active_workers_; }
  /// See SpareShare. It grows only while nobody waits for a batch.
  double spare_share() const noexcept { return spare_share_; }

 private:
  int workers_;
  int active_workers_;
  bool feeds_gpu_;
  double spare_share_ = 0;
  LoaderStats last_;
};

}  // namespace pinfeed::detail
