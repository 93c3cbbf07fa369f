#include "loader/governor.hpp"

#include <algorithm>
#include <cmath>

namespace pinfeed::detail {
namespace {

/// Longer than the prefetch queue, so that a window shows the effect of the last change.
constexpr std::size_t kWindowBatches = 8;
constexpr double kWindowSeconds = 0.05;
constexpr double kStarvingWait = 0.01;
/// Of the active workers. The rest absorbs uneven samples.
constexpr double kTargetLoad = 0.6;
/// Of the cores, for decoding that the GPU could do. Half of them are often hyperthreads, and at
/// twice this a ResNet-18 step lost more than the GPU was spared.
constexpr double kOptionalLoad = 0.3;
constexpr double kNoticeableSlowdown = 1.03;
constexpr double kFirstCpuShare = 1.0 / 16;

}  // namespace

Governor::Governor(const Freedom& freedom, double offload_share)
    : freedom_(freedom), active_workers_(freedom.workers), offload_share_(offload_share) {}

void Governor::observe(const LoaderStats& stats) {
  const double seconds = stats.elapsed_seconds - last_.elapsed_seconds;
  if (stats.batches - last_.batches < kWindowBatches || seconds < kWindowSeconds) return;
  const bool starves = stats.wait_seconds - last_.wait_seconds > kStarvingWait * seconds;
  const double busy_cores = (stats.worker_seconds - last_.worker_seconds) / seconds;
  const double pace = seconds / static_cast<double>(stats.batches - last_.batches);
  if (offload_share_ == 1) pace_without_decoding_ = pace;
  last_ = stats;

  if (freedom_.adjusts_offload) {
    adjust_offload(starves || pace > kNoticeableSlowdown * pace_without_decoding_, busy_cores);
  }
  // Workers are sent to sleep only when there is no decoding left to give them.
  if (freedom_.adjusts_workers && (starves || !freedom_.adjusts_offload || offload_share_ == 0)) {
    adjust_workers(starves, busy_cores);
  }
}

/// Idle cores cost the model nothing and the GPU's time does, so the CPU decodes what it can.
void Governor::adjust_offload(bool training_suffers, double busy_cores) {
  double cpu_share = 1 - offload_share_;
  if (training_suffers) {
    if (cpu_share > 0) cpu_share_ceiling_ = cpu_share * 0.75;
    cpu_share = cpu_share > kFirstCpuShare ? cpu_share / 2 : 0;
  } else {
    cpu_share_ceiling_ = std::min(1.0, cpu_share_ceiling_ + 0.002);
    const double spare_cores =
        std::min(kTargetLoad * freedom_.workers, kOptionalLoad * (freedom_.cores - 1));
    const double room = spare_cores / std::max(busy_cores, 1e-6);
    if (cpu_share > 0) {
      cpu_share *= std::min(room, 2.0);
    } else if (room > 2) {
      cpu_share = kFirstCpuShare;
    }
  }
  offload_share_ = 1 - std::min(cpu_share, cpu_share_ceiling_);
}

void Governor::adjust_workers(bool starves, double busy_cores) {
  const int enough = static_cast<int>(std::ceil(busy_cores / kTargetLoad)) + 1;
  active_workers_ = starves ? freedom_.workers
                            : std::min(std::max(enough, active_workers_ - 1), freedom_.workers);
}

}  // namespace pinfeed::detail
