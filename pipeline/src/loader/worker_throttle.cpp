#include "loader/worker_throttle.hpp"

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
/// The consumer, the launcher and the finisher. All wait for one that has lost its core to a
/// worker.
constexpr int kFeedingThreads = 3;
/// Below this load of the other workers, the loader is slow for another reason than their number.
constexpr double kHighestLoad = 0.85;
constexpr double kLeastSpareShare = 1.0 / 32;

}  // namespace

void WorkerThrottle::observe(const LoaderStats& stats) {
  const double seconds = stats.elapsed_seconds - last_.elapsed_seconds;
  if (stats.batches - last_.batches < kWindowBatches || seconds < kWindowSeconds) return;
  const bool starves = stats.wait_seconds - last_.wait_seconds > kStarvingWait * seconds;
  const double busy_cores = (stats.worker_seconds - last_.worker_seconds) / seconds;
  last_ = stats;

  const int enough = static_cast<int>(std::ceil(busy_cores / kTargetLoad)) + 1;
  const int fewer = workers_ - std::min(kFeedingThreads, workers_ / 4);
  const int most = feeds_gpu_ && busy_cores < kHighestLoad * fewer ? fewer : workers_;
  active_workers_ = starves ? most : std::min(std::max(enough, active_workers_ - 1), most);

  // The share at most doubles, since its cost is known only once it has been tried.
  const double allowed_cores = kTargetLoad * workers_;
  const double growth =
      starves || workers_ == 0 ? 0.5 : allowed_cores / std::max(busy_cores, allowed_cores / 2);
  spare_share_ = std::min(spare_share_ * growth, 1.0);
  if (spare_share_ < kLeastSpareShare) spare_share_ = growth > 1 ? kLeastSpareShare : 0;
}

}  // namespace pinfeed::detail
