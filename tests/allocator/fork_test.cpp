#include <sys/wait.h>
#include <unistd.h>

#include <atomic>

#include "fixtures.hpp"

namespace pinfeed::test {
namespace {

/// Whether `check` holds in a forked child, and the child does not hang.
template <class Check>
bool holds_in_a_child(Check check) {
  const pid_t child = fork();
  if (child == 0) {
    alarm(10);
    _exit(check() ? 0 : 1);
  }
  int status = -1;
  return waitpid(child, &status, 0) == child && status == 0;
}

TEST(ForkedChild, DropsInheritedBuffersWhileTheParentHoldsTheLocks) {
  Card card(kGiB);
  DeviceBuffer on_device(kMiB, kGpu);
  PinnedBuffer pinned(kMiB, kGpu);
  on_device.record_stream(card.driver.create_stream(0));

  // The driver is called under the allocator's lock, and holds its own while it asks this.
  std::promise<void> entered;
  std::promise<void> forked;
  card.driver.inject_failures([&, first = true](detail::SimulatedFailure) mutable {
    if (std::exchange(first, false)) {
      entered.set_value();
      forked.get_future().wait();
    }
    return false;
  });
  std::thread grower([] { DeviceBuffer(8 * kMiB, kGpu).data(); });
  entered.get_future().wait();
  pinned.record_stream(nullptr);

  EXPECT_TRUE(holds_in_a_child([&] {
    on_device = {};
    pinned = {};
    empty_cache();
    return memory_allocated() == 0;
  }));
  forked.set_value();
  grower.join();
  card.driver.inject_failures({});
  EXPECT_EQ(memory_allocated(), kMiB);
}

TEST(ForkedChild, IsToldWhyItCannotAllocate) {
  const Card card(kGiB);
  const auto is_refused = [](auto action) {
    return error_of<CudaError>(action).find("forked") != std::string::npos;
  };
  EXPECT_TRUE(holds_in_a_child([&] {
    return is_refused([] { DeviceBuffer(1, kGpu); }) && is_refused([] { PinnedBuffer(1, kGpu); }) &&
           is_refused([&] { card.allocator.allocate(1, nullptr); });
  }));
}

TEST(ForkedChild, MayUseTagsAndStatisticsThatAParentThreadWasUsing) {
  const auto use = [] {
    const MemoryTag tag("busy");
    return memory_reserved(Device::cuda(99)) == 0;
  };
  ASSERT_TRUE(use());
  std::atomic<bool> done = false;
  std::thread busy([&] {
    while (!done) use();
  });
  bool all_held = true;
  for (int child = 0; child < 30 && all_held; ++child) all_held = holds_in_a_child(use);
  done = true;
  busy.join();
  EXPECT_TRUE(all_held);
}

}  // namespace
}  // namespace pinfeed::test
