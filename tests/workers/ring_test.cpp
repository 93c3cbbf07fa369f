#include <pinfeed/detail/ring.hpp>

#include <algorithm>

#include "support/errors.hpp"

namespace pinfeed::detail {
namespace {

/// One task that takes `bytes` of the arena of slot 0.
void use_arena(Ring& ring, std::size_t bytes) {
  ring.recycle(0);
  ring.allocate(0, bytes);
  ring.open(0, 0, -1);
}

TEST(Ring, GivesAlignedBlocksThatKeepTheirContentsWhileTheArenaGrows) {
  Ring ring({.arena_bytes = 4096});
  std::vector<ArenaBlock> blocks;
  for (std::size_t i = 1; i <= 200; ++i) {
    blocks.push_back(ring.allocate(0, i * 37));
    std::fill(blocks.back().bytes.begin(), blocks.back().bytes.end(), static_cast<std::byte>(i));
  }
  const SlotMemory memory = ring.memory(0);
  EXPECT_GT(memory.arena.size(), 1);
  for (std::size_t i = 1; i <= 200; ++i) {
    EXPECT_EQ(blocks[i - 1].offset % Ring::kArenaAlignment, 0);
    const auto bytes = memory.at({blocks[i - 1].offset, i * 37});
    EXPECT_EQ(std::count(bytes.begin(), bytes.end(), static_cast<std::byte>(i)), i * 37);
  }
  EXPECT_THROW(memory.at({memory.arena_used_bytes(), 1}), WorkerError);
}

TEST(Ring, MapsNothingNewForTasksOfASteadySize) {
  int mappings = 0;
  Ring ring({.arena_bytes = 4096, .on_map = [&](std::span<std::byte>) {
               ++mappings;
               return nullptr;
             }});
  for (int task = 0; task < 8; ++task) use_arena(ring, 4'000'000);
  const int settled = mappings;
  for (std::size_t task = 0; task < 100; ++task)
    use_arena(ring, 3'600'000 + task * 7919 % 9 * 100'000);
  EXPECT_EQ(mappings, settled);
}

TEST(Ring, UnmapsNothingWhileTasksGrow) {
  std::vector<std::weak_ptr<void>> pins;
  Ring ring({.arena_bytes = 4096, .on_map = [&](std::span<std::byte>) {
               auto pin = std::make_shared<int>();
               pins.push_back(pin);
               return pin;
             }});
  for (std::size_t blocks = 100; blocks < 300; ++blocks) {
    ring.recycle(0);
    for (std::size_t block = 0; block < blocks; ++block) ring.allocate(0, 10'000);
    ring.open(0, 0, -1);
  }
  for (const auto& pin : pins) EXPECT_FALSE(pin.expired());
}

TEST(Ring, ShrinksAgainRightAfterOneHugeTask) {
  Ring ring({.arena_bytes = 4096});
  for (int task = 0; task < 8; ++task) use_arena(ring, 100'000);
  use_arena(ring, 50'000'000);
  EXPECT_GT(ring.reserved_bytes(), 50'000'000);
  use_arena(ring, 100'000);
  EXPECT_LT(ring.reserved_bytes(), 500'000);
}

TEST(Ring, KeepsASlotsMemoryForWhoeverStillHoldsIt) {
  SlotMemory memory;
  {
    const Ring ring({.fixed_bytes = 100});
    memory = ring.memory(0);
    memory.fixed[99] = std::byte{7};
  }
  EXPECT_EQ(memory.fixed[99], std::byte{7});
}

}  // namespace
}  // namespace pinfeed::detail
