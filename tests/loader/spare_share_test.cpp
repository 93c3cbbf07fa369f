#include <gtest/gtest.h>

#include "loader/worker_throttle.hpp"

namespace pinfeed::detail {
namespace {

/// Workers that need `cores` for all the work that they could spare the GPU, and 0.1 for the rest.
double settled_share(WorkerThrottle& throttle, LoaderStats& stats, double cores, double waits) {
  for (int second = 0; second < 12; ++second) {
    stats.batches += 10;
    stats.elapsed_seconds += 1;
    stats.wait_seconds += waits;
    stats.worker_seconds += 0.1 + cores * throttle.spare_share();
    throttle.observe(stats);
  }
  return throttle.spare_share();
}

TEST(SpareShare, FillsTheWorkersSpareTimeAndEndsWhenBatchesAreWaitedFor) {
  WorkerThrottle throttle(4);
  LoaderStats stats;
  EXPECT_EQ(settled_share(throttle, stats, 2, 0), 1);
  EXPECT_NEAR(0.1 + 10 * settled_share(throttle, stats, 10, 0), 0.6 * 4, 0.01);
  EXPECT_EQ(settled_share(throttle, stats, 2, 0.1), 0);
}

TEST(SpareShare, StaysZeroWithoutWorkers) {
  WorkerThrottle throttle(0);
  LoaderStats stats;
  EXPECT_EQ(settled_share(throttle, stats, 1, 0), 0);
}

}  // namespace
}  // namespace pinfeed::detail
