#pragma once

#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

/// Steers the automatic settings from the loader's statistics: how many workers are active, and how
/// much decoding is left to the GPU. Neither changes a byte.
class Governor {
 public:
  struct Freedom {
    int workers = 1;
    /// The cores that the workers can count on.
    int cores = 1;
    bool adjusts_workers = false;
    bool adjusts_offload = false;
  };

  Governor(const Freedom& freedom, double offload_share);

  /// Takes the statistics so far, and acts on what has changed since it last did.
  void observe(const LoaderStats& stats);

  int active_workers() const noexcept { return active_workers_; }
  double offload_share() const noexcept { return offload_share_; }

 private:
  void adjust_offload(bool training_suffers, double busy_cores);
  void adjust_workers(bool starves, double busy_cores);

  Freedom freedom_;
  int active_workers_;
  double offload_share_;
  /// The CPU's share is kept under this, which a wait lowers and calm slowly lifts.
  double cpu_share_ceiling_ = 1;
  /// Seconds a batch, when the GPU last did all the decoding.
  double pace_without_decoding_ = 0;
  LoaderStats last_;
};

}  // namespace pinfeed::detail
