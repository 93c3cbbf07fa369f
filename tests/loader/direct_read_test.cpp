#include <fmt/core.h>

#include "loader/on_gpu.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

std::string noise_bytes(std::size_t count) {
  std::string bytes(count, '\0');
  Rng rng(count);
  for (char& byte : bytes) byte = static_cast<char>(rng());
  return bytes;
}

AnyDataset byte_rows(const TempFolder& folder, std::size_t rows, std::size_t row_bytes) {
  std::string header = fmt::format(
      "{{'descr': '|u1', 'fortran_order': False, 'shape': ({}, {}), }}", rows, row_bytes);
  header.resize(117, ' ');
  const std::string start("\x93NUMPY\x01\0\x76\0", 10);
  return open_array(folder.write(fmt::format("{}.npy", row_bytes),
                                 start + header + "\n" + noise_bytes(rows * row_bytes)));
}

/// Compares epochs with the CPU's until the GPU has read `at_least` bytes by itself, which it does
/// once they have been pinned in the background. Returns how many it has read.
std::size_t expect_the_cpus_batches(const AnyDataset& data, std::size_t at_least,
                                    bool pins = true) {
  LoaderOptions options{.batch_size = 5, .shuffle = true, .num_workers = 2};
  DataLoader on_cpu(data, options);
  options.device = "cuda";
  options.pin_memory = pins;
  DataLoader loader(data, options);
  for (int epoch = 0; epoch < 3 || (epoch < 500 && loader.stats().direct_bytes < at_least);
       ++epoch) {
    EXPECT_TRUE(contents_of(loader.epoch(epoch)) == contents_of(on_cpu.epoch(epoch))) << epoch;
  }
  return loader.stats().direct_bytes;
}

TEST_P(OnGpu, ReadsRowsOfAnyAlignmentStraightFromAMappedArray) {
  const TempFolder folder;
  for (const std::size_t row_bytes : {1024, 1028, 1031, 200'003}) {
    EXPECT_GE(expect_the_cpus_batches(byte_rows(folder, 12, row_bytes), 24 * row_bytes),
              24 * row_bytes);
  }
  EXPECT_EQ(expect_the_cpus_batches(byte_rows(folder, 12, 64), 0), 0U);
  EXPECT_EQ(expect_the_cpus_batches(byte_rows(folder, 12, 4096), 0, false), 0U);
}

TEST_P(OnGpu, WidensTokensOfEveryWidthAsItReadsThem) {
  const TempFolder folder;
  const auto file = folder.write("tokens.bin", noise_bytes(400'000));
  std::vector<AnyDataset> parts;
  for (const DType dtype : {DType::uint8, DType::int8, DType::uint16, DType::int16, DType::uint32,
                            DType::int32, DType::int64}) {
    parts.push_back(open_tokens(file, {.window = 40'001, .targets = true, .dtype = dtype}));
  }
  EXPECT_GE(expect_the_cpus_batches(concatenate(parts), 12'000'000), 12'000'000U);
}

/// Changes a row after the data set inside it has written that.
struct Touched : AnyDataset {
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    AnyDataset::get_batch(indices, out);
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (indices[i] % 2 == 0) ++out[i].field<std::uint8_t>("data")[7];
    }
  }
};

TEST_P(OnGpu, LetsAWrapperChangeARowThatWouldBeReadStraightFromAFile) {
  const TempFolder folder;
  EXPECT_GE(expect_the_cpus_batches(Touched{byte_rows(folder, 12, 2048)}, 50'000), 50'000U);
}

/// The same, through memory that it has taken beforehand.
struct TouchedEarly : AnyDataset {
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    std::vector<std::span<std::uint8_t>> held;
    for (std::size_t i = 0; i < out.size(); ++i) {
      if (indices[i] % 2 == 0) held.push_back(out[i].field<std::uint8_t>("data"));
    }
    AnyDataset::get_batch(indices, out);
    for (const std::span<std::uint8_t> row : held) ++row[7];
  }
};

TEST_P(OnGpu, WritesARowIntoMemoryThatAWrapperAlreadyHolds) {
  const TempFolder folder;
  EXPECT_GE(expect_the_cpus_batches(TouchedEarly{byte_rows(folder, 12, 2048)}, 50'000), 50'000U);
}

TEST_P(OnGpu, ShowsAStageTheRowsOfAMappedArrayOnTheHost) {
  const TempFolder folder;
  const AnyDataset rows = byte_rows(folder, 12, 2048);
  const std::string file = noise_bytes(std::size_t{12} * 2048);
  const auto look = [&](StageBatch& batch) {
    const std::span<const std::byte> seen = batch.host_input("data");
    EXPECT_EQ(std::string(reinterpret_cast<const char*>(seen.data()), seen.size()), file);
  };
  DataLoader loader(with_stage(rows, {.name = "look", .run = look}),
                    {.batch_size = 12, .num_workers = 1, .device = "cuda"});
  for (int epoch = 0; epoch < 50; ++epoch) contents_of(loader.epoch(epoch));
}

/// How many batches are launched ahead of a consumer that has been waiting for a slow stage.
std::size_t depth_reached(Kernels& kernels, LoaderOptions options) {
  std::atomic<std::size_t> launched = 0;
  const auto slow = [&](StageBatch& batch) {
    kernels.sleep(batch.stream(), Ms(4));
    ++launched;
  };
  const TempFolder folder;
  options.device = "cuda";
  options.num_workers = 1;
  DataLoader loader(with_stage(byte_rows(folder, 200, 100'000), {.name = "slow", .run = slow}),
                    options);
  std::size_t taken = 0;
  for (const Batch& batch : loader.epoch(0)) {
    taken += batch.size();
    if (taken == 150) break;
  }
  // Nothing is taken now, so as many are launched as the depth allows.
  for (std::size_t seen = 0; std::exchange(seen, launched) != launched;)
    std::this_thread::sleep_for(Ms(300));
  return launched - taken;
}

TEST_P(OnGpu, GoesDeeperOnlyAtTheDefaultDepthAndWithinTheBudget) {
  EXPECT_GT(depth_reached(*kernels_, {}), 6U);
  // A batch takes 100 KB in its slot and 100 KB on the device, and the slot has some records.
  EXPECT_THAT(depth_reached(*kernels_, {.prefetch_bytes = 1'200'000}),
              testing::AllOf(testing::Gt(3U), testing::Le(5U)));
  EXPECT_EQ(depth_reached(*kernels_, {.prefetch_bytes = 0}), 3U);
  EXPECT_EQ(depth_reached(*kernels_, {.prefetch_batches = 4}), 4U);
}

}  // namespace
}  // namespace pinfeed::test
