#include "engine/gpu_locality.hpp"
#include "loader/datasets.hpp"
#include "loader/worker_throttle.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

/// A training run in closed form: the batch time is the slower of the step and the workers.
struct ModelRun {
  double step_seconds;
  /// Of all workers together, for one batch.
  double work_seconds;
  /// The least time that a batch takes to reach the consumer, however many workers there are.
  double delivery_seconds = 0;
  LoaderStats stats{};

  /// Returns the share of the time that was spent waiting.
  double run(detail::WorkerThrottle& throttle, int batches) {
    const LoaderStats before = stats;
    for (int batch = 0; batch < batches; ++batch) {
      const double time =
          std::max({step_seconds, delivery_seconds, work_seconds / throttle.active_workers()});
      ++stats.batches;
      stats.worker_seconds += work_seconds;
      stats.elapsed_seconds += time;
      stats.wait_seconds += time - step_seconds;
      throttle.observe(stats);
    }
    return (stats.wait_seconds - before.wait_seconds) /
           (stats.elapsed_seconds - before.elapsed_seconds);
  }
};

TEST(WorkerThrottle, RestsTheWorkersThatAreNotNeededAndWakesThemAtTheFirstWait) {
  detail::WorkerThrottle throttle(16);
  ModelRun model{0.1, 0.2};
  EXPECT_EQ(model.run(throttle, 200), 0);
  EXPECT_EQ(throttle.active_workers(), 5);
  model.step_seconds = 0.01;
  model.run(throttle, 8);
  EXPECT_EQ(throttle.active_workers(), 16);
}

TEST(WorkerThrottle, LeavesThreeCoresToAGpusThreadsUnlessTheWorkersAreTheLimit) {
  detail::WorkerThrottle throttle(16, true);
  ModelRun model{.step_seconds = 0, .work_seconds = 0.06, .delivery_seconds = 0.01};
  model.run(throttle, 50);
  EXPECT_EQ(throttle.active_workers(), 13);
  model.work_seconds = 0.2;
  model.run(throttle, 50);
  EXPECT_EQ(throttle.active_workers(), 16);
}

TEST(GpuLocality, KeepsToTheGpusNodeOnlyWhereThereAreSeveralAndItHasCoresEnough) {
  const TempFolder root;
  root.write("sys/bus/pci/devices/0000:ab:00.0/numa_node", "1\n");
  for (const char* cpu : {"cpu4", "cpu5", "cpu6"}) {
    root.write(std::string("sys/devices/system/node/node1/") + cpu, "");
  }
  const auto locate = [&](int workers) {
    return detail::locate_pci_device("0000:AB:00.0", {0, 1, 4, 5}, workers, root.path());
  };
  root.write("sys/devices/system/node/online", "0-1\n");
  EXPECT_EQ(locate(2).numa_node, 1);
  EXPECT_THAT(locate(2).cpus, ElementsAre(4, 5));
  EXPECT_THAT(locate(3).cpus, IsEmpty());
  root.write("sys/devices/system/node/online", "1\n");
  EXPECT_EQ(locate(2).numa_node, -1);
}

TEST(HalfPrecision, RoundsToNearestEvenAndKeepsEveryValue) {
  EXPECT_EQ(float16(1.0F).bits, 0x3c00);
  EXPECT_EQ(float16(2049.0F).bits, 0x6800);
  EXPECT_EQ(float16(2051.0F).bits, 0x6802);
  EXPECT_EQ(float16(-65520.0F).bits, 0xfc00);
  EXPECT_EQ(float16(0x1.8p-24F).bits, 2);
  EXPECT_EQ(bfloat16(257.0F).bits, 0x4380);
  EXPECT_EQ(bfloat16(259.0F).bits, 0x4382);
  for (std::uint16_t bits = 0; bits <= 0x7c00; ++bits) {
    float16 value;
    value.bits = bits;
    ASSERT_EQ(float16(static_cast<float>(value)).bits, bits);
  }
}

}  // namespace
}  // namespace pinfeed::test
