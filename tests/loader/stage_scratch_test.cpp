#include <pinfeed/allocator.hpp>

#include "loader/on_gpu.hpp"

namespace pinfeed::test {
namespace {

constexpr std::size_t kGiB = std::size_t{1} << 30;

/// Its stage leaves "x" in its scratch memory for a while, where a later batch could overwrite it.
struct Lingering : Counting {
  Kernels* kernels = nullptr;
  std::size_t scratch_bytes = 0;

  std::vector<DeviceStage> device_stages() const {
    const auto run = [&gpu = *kernels, size_bytes = scratch_bytes](StageBatch& batch) {
      auto* x = batch.input("x").data<std::int32_t>();
      auto* held = static_cast<std::int32_t*>(batch.scratch(size_bytes));
      gpu.add(batch.stream(), x, 1, held, batch.size() * 4);
      gpu.sleep(batch.stream(), Ms(10));
      gpu.add(batch.stream(), held, -1, x, batch.size() * 4);
    };
    return {{.name = "linger", .run = run}};
  }
};

std::size_t peak_bytes_of(Kernels& kernels, std::size_t scratch_bytes) {
  const auto expected = contents_of(DataLoader(Counting{}, {.batch_size = 4}).epoch(0));
  const std::size_t before = memory_allocated();
  reset_peak_stats();
  DataLoader loader(Lingering{{}, &kernels, scratch_bytes},
                    {.batch_size = 4, .num_workers = 2, .prefetch_batches = 8, .device = "cuda"});
  EXPECT_TRUE(contents_of(loader.epoch(0)) == expected);
  return max_memory_allocated() - before;
}

TEST_P(OnGpu, TheStagesOfAllBatchesInFlightShareOneGiBOfScratchMemory) {
  const std::size_t peak_bytes = peak_bytes_of(*kernels_, kGiB * 2 / 5);
  EXPECT_GE(peak_bytes, kGiB * 4 / 5);
  EXPECT_LT(peak_bytes, kGiB + (8 << 20));
}

TEST_P(OnGpu, BatchesThatEachNeedMoreScratchMemoryThanTheBoundTakeTurns) {
  EXPECT_LT(peak_bytes_of(*kernels_, kGiB * 5 / 4), kGiB * 3 / 2);
}

}  // namespace
}  // namespace pinfeed::test
