#include <pinfeed/detail/parallel_scope.hpp>

#include <oneapi/tbb/parallel_for.h>

#include <atomic>
#include <chrono>
#include <filesystem>
#include <thread>

#include "support/errors.hpp"

namespace pinfeed::detail {
namespace {

template <class Condition>
bool comes_true(Condition condition) {
  for (int tries = 0; tries < 20'000 && !condition(); ++tries) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  return condition();
}

auto running_threads() {
  return std::distance(std::filesystem::directory_iterator("/proc/self/task"), {});
}

class ParallelScope : public ::testing::Test {
#ifdef __SANITIZE_THREAD__
  void SetUp() override { GTEST_SKIP() << "ThreadSanitizer cannot see libtbb's synchronisation"; }
#endif
};

TEST_F(ParallelScope, RunsOnAllItsThreadsAtOnceAndLeavesNoneBehind) {
  const auto threads_before = running_threads();
  std::atomic<int> inside = 0;
  std::atomic<int> met = 0;
  run_in_parallel_scope(5, [&] {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));  // the helpers fall asleep
    tbb::parallel_for(
        0, 5,
        [&](int) {
          ++inside;
          met += comes_true([&] { return inside == 5; }) ? 1 : 0;
        },
        tbb::simple_partitioner());
  });
  EXPECT_EQ(met, 5);
  EXPECT_TRUE(comes_true([&] { return running_threads() == threads_before; }));
}

TEST_F(ParallelScope, PassesAnExceptionOn) {
  const auto fail = [] { tbb::parallel_for(0, 100, [](int) { throw Error("unreadable"); }); };
  EXPECT_EQ(test::error_of([&] { run_in_parallel_scope(3, fail); }), "unreadable");
}

}  // namespace
}  // namespace pinfeed::detail
