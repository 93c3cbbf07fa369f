#include <sys/wait.h>
#include <unistd.h>

#include <array>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/field_allocator.hpp>
#include <pinfeed/detail/simulated_gpu.hpp>

#include "batch/fields.hpp"
#include "loader/on_gpu.hpp"

namespace pinfeed::test {
namespace {

/// Stands for a framework. It takes its memory straight from the simulated driver.
class DriverFields final : public detail::FieldAllocator {
 public:
  struct Block final : detail::FieldBlock {
    void* data() const noexcept override { return memory.get(); }
    std::shared_ptr<void> memory;
  };

  std::unique_ptr<detail::FieldBlock> on_gpu(DType dtype, const Shape& shape, Device /*device*/,
                                             Stream stream) override {
    return make(driver_.allocate(size_for(dtype, shape)), [this, stream](void* memory) {
      driver_.synchronize(stream);
      driver_.deallocate(memory);
    });
  }
  bool can_pin() const noexcept override { return true; }
  std::unique_ptr<detail::FieldBlock> pinned(DType dtype, const Shape& shape) override {
    return make(driver_.allocate_pinned(size_for(dtype, shape)),
                [this](void* memory) { driver_.deallocate_pinned(memory); });
  }

  std::atomic<bool> is_full = false;
  std::atomic<int> live = 0;

 private:
  static std::size_t size_for(DType dtype, const Shape& shape) {
    return detail::array_bytes(dtype, shape) + 1;
  }

  std::unique_ptr<detail::FieldBlock> make(void* memory, const std::function<void(void*)>& free) {
    ++live;
    auto block = std::make_unique<Block>();
    block->memory = {memory, [this, free](void* held) {
                       free(held);
                       --live;
                     }};
    return is_full ? nullptr : std::move(block);
  }

  detail::Driver& driver_ = detail::gpu(Device::cuda())->driver();
};

/// The parameter is the device, with pinning.
class FrameworkMemory : public ::testing::TestWithParam<const char*> {
 protected:
  LoaderOptions options(int workers = 2) const {
    return {.batch_size = 4,
            .num_workers = workers,
            .pin_memory = true,
            .device = GetParam(),
            .field_allocator = fields_};
  }

  detail::SimulatedGpus gpus_;
  std::shared_ptr<DriverFields> fields_ = std::make_shared<DriverFields>();
};

TEST_P(FrameworkMemory, HoldsEveryFieldWithTheValuesOfAPlainLoader) {
  for (const AnyDataset& dataset : {AnyDataset(Counting{18, 300'000}), AnyDataset(Sentences{})}) {
    const auto expected =
        contents_of(DataLoader(dataset, {.batch_size = 4, .num_workers = 0}).epoch(1));
    for (const int workers : {0, 2}) {
      DataLoader loader(dataset, options(workers));
      loader.epoch(0).next();
      std::vector<std::string> seen;
      for (const Batch& batch : loader.epoch(1)) {
        seen.push_back(contents_of(batch));
        gpus_.driver().synchronize(Stream{});
        for (const Tensor& field : batch.fields()) {
          const auto block = detail::take_block(field);
          ASSERT_TRUE(block);
          EXPECT_EQ(block->data(), field.raw_data());
          EXPECT_FALSE(detail::take_block(field));
        }
      }
      EXPECT_TRUE(seen == expected);
    }
  }
  EXPECT_EQ(fields_->live, 0);
}

TEST_P(FrameworkMemory, RunningOutOfItIsAnErrorThatLosesNoBatch) {
  DataLoader loader(Counting{}, options());
  Epoch epoch = loader.epoch(0);
  std::vector<std::int64_t> seen;
  const auto take_all = [&] {
    while (const auto batch = epoch.next()) {
      seen.insert(seen.end(), batch->indices().begin(), batch->indices().end());
      fields_->is_full = seen.size() >= 8;
    }
  };
  EXPECT_THROW(take_all(), OutOfMemoryError);
  fields_->is_full = false;
  for (const std::int64_t index : indices_of(epoch)) seen.push_back(index);
  EXPECT_EQ(seen, first_numbers(100));
}

TEST_P(FrameworkMemory, ASamplesErrorComesAfterTheBatchesBeforeIt) {
  const auto fail = [](std::size_t index) {
    if (index == 9) throw Error("unreadable");
  };
  DataLoader loader(Counting{40, 4, fail}, options());
  Epoch epoch = loader.epoch(0);
  for (int batch = 0; batch < 2; ++batch) {
    std::this_thread::sleep_for(Ms(30));
    EXPECT_TRUE(holds_its_samples(epoch.next().value_or(Batch{})));
  }
  EXPECT_THAT(error_of([&] { epoch.next(); }), says("unreadable"));
}

INSTANTIATE_TEST_SUITE_P(, FrameworkMemory, ::testing::Values("cpu", "cuda"));

/// Forks a child for each of the first batches, which checks its batch after the loader has ended.
void expect_children_to_keep_their_batches(const LoaderOptions& options) {
  std::array<int, 2> ended{};
  ASSERT_EQ(pipe(ended.data()), 0);
  std::vector<pid_t> children;
  {
    DataLoader loader(Counting{96, kWide}, options);
    for (const Batch& batch : loader.epoch(0)) {
      if (children.size() == 6) continue;
      // The second child must see a change that was made after the first was forked.
      for (const std::int32_t mark : {-1, -2}) {
        batch["x"].host<std::int32_t>().back() = mark;
        const std::string expected = contents_of(batch);
        const pid_t child = fork();
        if (child == 0) {
          char byte = 0;
          _exit(read(ended[0], &byte, 1) == 1 && contents_of(batch) == expected ? 0 : 1);
        }
        ASSERT_GT(child, 0);
        children.push_back(child);
      }
    }
  }
  EXPECT_EQ(write(ended[1], "......", 6), 6);
  for (const pid_t child : children) {
    int status = -1;
    waitpid(child, &status, 0);
    EXPECT_EQ(status, 0);
  }
  for (const int end : ended) close(end);
}

TEST(ForkedChild, KeepsTheValuesOfABatchInTheRing) {
  expect_children_to_keep_their_batches({.batch_size = 4, .num_workers = 1});
}

TEST_P(OnGpu, AForkedChildKeepsTheValuesOfAPinnedBatch) {
  expect_children_to_keep_their_batches({.batch_size = 4, .num_workers = 1, .pin_memory = true});
}

}  // namespace
}  // namespace pinfeed::test
