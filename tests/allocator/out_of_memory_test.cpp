#include <unistd.h>

#include <deque>

#include "fixtures.hpp"

namespace pinfeed::test {
namespace {

using ::testing::Not;

/// The card of the story, of which the context and the display take 1.99 GiB.
struct StoryCard : Card {
  explicit StoryCard(std::string_view settings) : Card(gibibytes(23.70), settings) {
    driver.add_process({.pid = 1, .bytes = gibibytes(1.99), .name = "Xorg"});
  }
};

TEST(OutOfMemory, TheStorysRequestSucceedsByDefault) {
  const StoryCard card("");
  const auto weights = fragment_as_in_the_story();
  EXPECT_NEAR(static_cast<double>(memory_reserved()) / kGiB, 9.93, 0.005);
  EXPECT_NEAR(static_cast<double>(memory_allocated()) / kGiB, 2.40, 0.005);
  const DeviceBuffer request(gibibytes(12.11), kGpu);
  EXPECT_TRUE(card.driver.is_mapped(request.data(), request.size_bytes()));
  // A second one shows that the gaps between the weights count too, and not only the last.
  EXPECT_NE(DeviceBuffer(gibibytes(7), kGpu).data(), nullptr);
  card.allocator.check_invariants();
}

TEST(OutOfMemory, TheStoryIsDiagnosedAsFragmentationWithClassicSegments) {
  const StoryCard card("expandable_segments:False");
  const auto weights = fragment_as_in_the_story();
  const OutOfMemoryError error = failure_of(gibibytes(12.11));
  EXPECT_EQ(error.diagnosis(), Diagnosis::fragmentation);
  EXPECT_THAT(
      error.what(),
      says("tried to allocate 12.11 GiB (23.70 GiB total capacity; 2.40 GiB already "
           "allocated; 11.78 GiB free; 9.93 GiB reserved)",
           "fragmentation: 7.53 GiB is idle", "expandable_segments:True", "max_split_size_mb:32"));
  EXPECT_EQ(error.report().allocated_bytes, 2460 * kMiB);
  EXPECT_EQ(error.report().stats.inactive_split_bytes.all.current, 7708 * kMiB);
  EXPECT_EQ(error.report().stats.num_ooms, 1);
  EXPECT_EQ(error.report().stats.num_alloc_retries, 1);
}

TEST(OutOfMemory, TheStorysRequestSucceedsWithAMaxSplitSize) {
  const StoryCard card("expandable_segments:False,max_split_size_mb:32");
  const auto weights = fragment_as_in_the_story();
  const DeviceBuffer request(gibibytes(12.11), kGpu);
  EXPECT_TRUE(card.driver.is_mapped(request.data(), request.size_bytes()));
  EXPECT_EQ(memory_stats().oversize_allocations.current, 11);
}

TEST(OutOfMemory, SaysWhenNoCardOfThisSizeCouldHoldTheRequest) {
  const Card card(kGiB);
  for (const std::size_t bytes : {kGiB + 1, ~std::size_t{0} / 2, ~std::size_t{0}}) {
    EXPECT_EQ(failure_of(bytes).diagnosis(), Diagnosis::too_large);
  }
  EXPECT_EQ(memory_stats().reserved_bytes.all.peak, 0);
  EXPECT_NE(DeviceBuffer(kGiB, kGpu).data(), nullptr);
}

TEST(OutOfMemory, NamesTheLargestTagsAndTheOneThatGrows) {
  const Card card(kGiB);
  const auto tagged = [](std::string_view name, std::size_t mib) {
    const MemoryTag tag(name);
    return DeviceBuffer(mib * kMiB, kGpu);
  };
  const DeviceBuffer weights = tagged("weights\x1b[2J", 600);
  std::deque<DeviceBuffer> prefetched;
  std::vector<DeviceBuffer> losses;
  for (int step = 0; step < 50; ++step) {
    prefetched.push_back(tagged("batches", 4));
    if (prefetched.size() > 8) prefetched.pop_front();
    const DeviceBuffer activations = tagged("activations", 100);
    losses.push_back(tagged("losses", 4));
    mark_step();
  }
  const OutOfMemoryError error = failure_of(400 * kMiB);
  EXPECT_EQ(error.diagnosis(), Diagnosis::live_blocks);
  EXPECT_THAT(error.what(),
              says("600 MiB in 1 block: \"weights\\x1b[2J\"\n",
                   "200 MiB in 50 blocks: \"losses\", growing by 4 MiB every step",
                   "32 MiB in 8 blocks: \"batches\"\n", "\"losses\" grows with every step"));
}

TEST(OutOfMemory, SeesGrowthWhenSeveralLoadersMarkEachStep) {
  for (const int loaders : {2, 3, 4}) {
    const Card card(kGiB);
    std::deque<DeviceBuffer> prefetched;
    std::vector<DeviceBuffer> losses;
    for (int step = 0; step < 50; ++step) {
      for (int loader = 0; loader < loaders; ++loader) mark_step();
      const MemoryTag batches("batches");
      prefetched.emplace_back(6 * kMiB, kGpu);
      if (prefetched.size() > 5) prefetched.pop_front();
      const MemoryTag kept("losses");
      losses.emplace_back(4 * kMiB, kGpu);
    }
    EXPECT_THAT(failure_of(900 * kMiB).what(),
                says("\"losses\", growing by 4 MiB every step", "\"batches\"\n"))
        << loaders;
  }
}

TEST(OutOfMemory, DoesNotBlameLiveBlocksWhenFreeingThemAllWouldNotHelp) {
  const Card card(24 * kGiB);
  card.driver.add_process({.pid = getpid(), .bytes = 600 * kMiB});
  const DeviceBuffer held(4, kGpu);
  EXPECT_EQ(failure_of(24 * kGiB - 200 * kMiB).diagnosis(), Diagnosis::too_large);
}

TEST(OutOfMemory, SaysWhenRoundingMadeTheRequestLarger) {
  const Card card(11 * kGiB, "roundup_power2_divisions:2");
  EXPECT_THAT(failure_of(9 * kGiB).what(),
              says("roundup_power2_divisions makes the request 12 GiB"));
  EXPECT_THAT(failure_of(12 * kGiB).what(), Not(says("roundup")));
}

TEST(OutOfMemory, SaysWhenTheDriverRefusesWhatItCallsFree) {
  const Card card(kGiB);
  card.driver.fail(detail::SimulatedFailure::address_reservation);
  const OutOfMemoryError error = failure_of(kMiB);
  EXPECT_EQ(error.diagnosis(), Diagnosis::other_processes);
  EXPECT_THAT(error.what(), says("refused memory that it calls free", "ulimit -v"));
}

TEST(OutOfMemory, NamesAnotherProcessThatIsOnlyPartOfTheCause) {
  const Card card(24 * kGiB);
  card.driver.add_process({.pid = 4'200'000, .bytes = 10 * kGiB, .name = "jupyter"});
  const DeviceBuffer held(13 * kGiB, kGpu);
  EXPECT_THAT(failure_of(12 * kGiB).what(), says("live blocks", "10 GiB pid 4200000 (jupyter)"));
}

TEST(OutOfMemory, DoesNotCallADeepForwardPassALeak) {
  const Card card(kGiB);
  for (int step = 0; step < 10; ++step) mark_step();
  std::vector<DeviceBuffer> activations;
  for (int layer = 0; layer < 100; ++layer) activations.emplace_back(10 * kMiB, kGpu);
  EXPECT_THAT(failure_of(100 * kMiB).what(),
              AllOf(says("Lower the batch size"), Not(says("grow"))));
}

TEST(OutOfMemory, BlamesTheFractionOnlyWhenTheCardHasRoom) {
  const Card card(kGiB, "per_process_memory_fraction:0.25");
  const DeviceBuffer held(200 * kMiB, kGpu);
  const OutOfMemoryError error = failure_of(100 * kMiB);
  EXPECT_EQ(error.diagnosis(), Diagnosis::memory_cap);
  EXPECT_THAT(error.what(), says("per_process_memory_fraction allows only 256 MiB"));
  EXPECT_EQ(failure_of(900 * kMiB).diagnosis(), Diagnosis::live_blocks);
  set_per_process_memory_fraction(0.5);
  EXPECT_NE(DeviceBuffer(100 * kMiB, kGpu).data(), nullptr);
}

TEST(OutOfMemory, NamesTheProcessThatHoldsTheCard) {
  const Card card(8 * kGiB);
  card.driver.add_process({.pid = 4'200'000, .bytes = 6 * kGiB, .name = "jupyter"});
  const DeviceBuffer held(kGiB, kGpu);
  const OutOfMemoryError error = failure_of(2 * kGiB);
  EXPECT_EQ(error.diagnosis(), Diagnosis::other_processes);
  EXPECT_THAT(error.what(), says("6 GiB pid 4200000 (jupyter)"));
  EXPECT_EQ(error.report().processes.at(0).bytes, 6 * kGiB);
}

TEST(OutOfMemory, DoesNotBlameItsOwnContext) {
  const Card card(16 * kGiB);
  card.driver.add_process({.pid = 4'200'000, .bytes = 500 * kMiB});
  const DeviceBuffer held(15 * kGiB, kGpu);
  EXPECT_EQ(failure_of(600 * kMiB).diagnosis(), Diagnosis::live_blocks);
}

TEST(OutOfMemory, CallsHandlersInTurnUntilOneMakesRoom) {
  const Card card(kGiB);
  DeviceBuffer cached(600 * kMiB, kGpu);
  std::string calls;
  auto useless = on_out_of_memory(kGpu, [&](const OutOfMemoryReport& report) {
    calls += 'u';
    EXPECT_EQ(report.allocated_bytes, 600 * kMiB);
    failure_of(2 * kGiB);
  });
  auto useful = on_out_of_memory(kGpu, [&](const OutOfMemoryReport&) {
    calls += 'f';
    cached = {};
  });
  auto unneeded = on_out_of_memory(kGpu, [&](const OutOfMemoryReport&) { calls += 'x'; });
  const DeviceBuffer next(700 * kMiB, kGpu);
  useless.reset();
  failure_of(700 * kMiB);
  EXPECT_EQ(calls, "uffx");
}

}  // namespace
}  // namespace pinfeed::test
