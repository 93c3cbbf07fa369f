#include <algorithm>
#include <future>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/shared_run.hpp>

#include "loader/on_gpu.hpp"

namespace pinfeed::test {
namespace {

constexpr std::size_t kRows = 2;
constexpr std::size_t kAhead = 12;
constexpr std::int64_t kWidth = 4096;
constexpr std::size_t kOutputBytes = kRows * kWidth * sizeof(std::int32_t);

/// A worker writes a sample's number, and whether to reject it. The stage spreads number + 7 out.
/// Its first run has one batch, and lasts until `ahead` are loaded, so that the others are ready
/// together.
struct Spreading {
  Kernels* kernels;
  std::size_t ahead = kAhead;
  std::size_t count = 3 * kAhead * kRows;
  std::size_t rejected = SIZE_MAX;
  std::int32_t throws_for = -1;
  Ms kernel_time{0};
  std::shared_ptr<std::atomic<std::size_t>> loaded = shared_atomic<std::size_t>();
  std::shared_ptr<std::atomic<std::size_t>> most_at_once = shared_atomic<std::size_t>();
  std::shared_ptr<std::atomic<std::size_t>> launched = shared_atomic<std::size_t>();

  std::size_t size() const { return count; }
  Schema schema() const { return {{"raw", DType::int32, {kWidth + 1}}}; }
  void get(std::size_t index, Sample& out) const {
    if (ahead > 1 && index >= kRows) eventually([&] { return *most_at_once > 0; });
    const auto raw = out.field<std::int32_t>("raw");
    const bool is_wrong = index == rejected && out.should_offload();
    std::ranges::fill(raw, is_wrong ? -1 : static_cast<std::int32_t>(index));
    raw.back() = is_wrong ? 1 : 0;
    ++*loaded;
  }

  void run(std::span<StageBatch* const> batches) const {
    *most_at_once = std::max(most_at_once->load(), batches.size());
    EXPECT_TRUE(eventually([&] { return *loaded >= ahead * kRows; }));
    kernels->sleep(batches.front()->stream(), kernel_time);
    for (StageBatch* batch : batches) {
      if (reinterpret_cast<const std::int32_t*>(batch->host_input("raw").data())[0] == throws_for)
        throw Error("no such number");
      auto* rejections = reinterpret_cast<std::int32_t*>(batch->rejections());
      for (std::size_t row = 0; row < batch->size(); ++row) {
        const std::int32_t* raw = batch->input("raw").data<std::int32_t>() + row * (kWidth + 1);
        kernels->add(batches.front()->stream(), raw, 7,
                     batch->output("x").data<std::int32_t>() + row * kWidth, kWidth);
        kernels->add(batches.front()->stream(), raw + kWidth, 0, rejections + row, 1);
      }
    }
    *launched += batches.size();
  }
  std::vector<DeviceStage> device_stages() const {
    return {{"spread",
             {{"x", DType::int32, {kWidth}}},
             {"raw"},
             detail::SharedRun{[self = *this](auto batches) { self.run(batches); }}}};
  }
};

/// The same, behind work on another thread. That lasts until `overlap` launches have begun.
struct SpreadingLater : Spreading {
  std::size_t overlap = 1;
  std::size_t scratch_bytes = 0;
  std::shared_ptr<std::atomic<std::size_t>> begun = shared_atomic<std::size_t>();
  std::shared_ptr<std::atomic<std::size_t>> alive = shared_atomic<std::size_t>();

  class Run final : public detail::BegunRun {
   public:
    Run(const SpreadingLater& data, std::span<StageBatch* const> batches,
        std::function<void()> tell)
        : data_(data), batches_(batches.begin(), batches.end()) {
      *data.begun += batches.size();
      ++*data.alive;
      work_ = std::async(std::launch::async, [this, tell = std::move(tell)] {
        EXPECT_TRUE(eventually([this] { return *data_.begun >= data_.overlap; }));
        is_ready_ = true;
        tell();
      });
    }
    Run(const Run&) = delete;
    Run& operator=(const Run&) = delete;
    ~Run() override { --*data_.alive; }

    bool is_ready() const override { return is_ready_; }
    void finish() override {
      EXPECT_TRUE(is_ready_);
      if (data_.scratch_bytes > 0) batches_.front()->scratch(data_.scratch_bytes);
      data_.run(batches_);
    }

   private:
    const SpreadingLater& data_;
    std::vector<StageBatch*> batches_;
    std::atomic<bool> is_ready_ = false;
    std::future<void> work_;
  };

  std::vector<DeviceStage> device_stages() const {
    std::vector<DeviceStage> stages = Spreading::device_stages();
    stages[0].run.target<detail::SharedRun>()->begin = [self = *this](auto batches, auto tell) {
      return std::make_unique<Run>(self, batches, std::move(tell));
    };
    return stages;
  }
};

LoaderOptions far_ahead() {
  return {.batch_size = kRows, .num_workers = 2, .prefetch_batches = kAhead, .device = "cuda"};
}

void expect_batch(const std::optional<Batch>& batch, std::size_t number) {
  std::vector<std::int32_t> expected;
  for (std::size_t row = 0; row < kRows; ++row)
    expected.insert(expected.end(), kWidth, static_cast<std::int32_t>(number * kRows + row + 7));
  if (!batch) FAIL() << "no batch " << number;
  EXPECT_TRUE(values_of<std::int32_t>((*batch)["x"]) == expected) << "batch " << number;
  EXPECT_THAT(values_of<std::int64_t>((*batch)["index"]),
              ElementsAre(number * kRows, number * kRows + 1));
}

TEST_P(OnGpu, BatchesThatAreReadyTogetherShareALaunchButNoMemory) {
  const std::size_t before = memory_allocated();
  const Spreading dataset{kernels_.get()};
  std::optional<Batch> kept;
  {
    DataLoader loader(dataset, far_ahead());
    Epoch epoch = loader.epoch(0);
    for (std::size_t number = 0; number < 3 * kAhead; ++number) {
      const std::optional<Batch> batch = epoch.next();
      expect_batch(batch, number);
      if (number == 4) kept = batch;
    }
  }
  EXPECT_GT(*dataset.most_at_once, kAhead / 2);
  expect_batch(kept, 4);
  EXPECT_LT(memory_allocated() - before, 2 * kOutputBytes);
}

TEST_P(OnGpu, ARejectionInASharedLaunchRedoesOnlyItsOwnRow) {
  const Spreading dataset{.kernels = kernels_.get(), .rejected = 4 * kRows + 1};
  DataLoader loader(dataset, far_ahead());
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < kAhead; ++number) expect_batch(epoch.next(), number);
  EXPECT_GT(*dataset.most_at_once, kAhead / 2);
  EXPECT_EQ(loader.stats().rejected_samples, 1);
}

TEST_P(OnGpu, AnExceptionInASharedLaunchComesInItsOwnBatchsTurn) {
  const Spreading dataset{.kernels = kernels_.get(), .throws_for = 4 * kRows};
  DataLoader loader(dataset, far_ahead());
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < 4; ++number) expect_batch(epoch.next(), number);
  EXPECT_EQ(error_of([&] { epoch.next(); }), "no such number");
  EXPECT_GT(*dataset.most_at_once, kAhead / 2);
}

TEST_P(OnGpu, BatchesThatDoNotFitTogetherAreLaunchedOneByOne) {
  const CapturedLog log;
  LoaderOptions options = far_ahead();
  options.device_memory_limit_bytes = 5 * kOutputBytes;
  DataLoader loader(Spreading{kernels_.get()}, options);
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < 3 * kAhead; ++number) expect_batch(epoch.next(), number);
  EXPECT_THAT(log.warnings(), ::testing::Contains(says("is short")));
}

TEST_P(OnGpu, LaterBatchesBeginWhileAStageWaitsForOtherThreads) {
  const SpreadingLater dataset{{.kernels = kernels_.get(), .ahead = 1, .rejected = 9}, kAhead};
  {
    DataLoader loader(dataset, far_ahead());
    Epoch epoch = loader.epoch(0);
    for (std::size_t number = 0; number < kAhead; ++number) expect_batch(epoch.next(), number);
    EXPECT_EQ(loader.stats().rejected_samples, 1);
    expect_batch(loader.epoch(5).next(), 0);
  }
  EXPECT_EQ(*dataset.alive, 0);
}

TEST_P(OnGpu, AnExceptionAfterSuchAWaitComesInItsOwnBatchsTurn) {
  const SpreadingLater dataset{{.kernels = kernels_.get(), .ahead = 1, .throws_for = 4 * kRows},
                               kAhead};
  DataLoader loader(dataset, far_ahead());
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < 4; ++number) expect_batch(epoch.next(), number);
  EXPECT_EQ(error_of([&] { epoch.next(); }), "no such number");
}

TEST_P(OnGpu, BatchesThatHaveBegunGiveTheirMemoryUpForAnEarlierOne) {
  const CapturedLog log;
  LoaderOptions options = far_ahead();
  options.device_memory_limit_bytes = 40 * kOutputBytes;
  DataLoader loader(
      SpreadingLater{{.kernels = kernels_.get(), .ahead = 1}, kAhead, 30 * kOutputBytes}, options);
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < 3 * kAhead; ++number) expect_batch(epoch.next(), number);
  EXPECT_THAT(log.warnings(), ::testing::Contains(says("is short")));
}

TEST_P(OnGpu, AStageWhoseRunIsWrappedSeesEveryBatchAlone) {
  struct Wrapped : Spreading {
    std::vector<DeviceStage> device_stages() const {
      std::vector<DeviceStage> stages = Spreading::device_stages();
      stages[0].run = [inner = stages[0].run](StageBatch& batch) { inner(batch); };
      return stages;
    }
  };
  const Wrapped dataset{{kernels_.get()}};
  DataLoader loader(dataset, far_ahead());
  Epoch epoch = loader.epoch(0);
  for (std::size_t number = 0; number < kAhead; ++number) expect_batch(epoch.next(), number);
  EXPECT_EQ(*dataset.most_at_once, 1);
}

TEST_P(OnGpu, SmallBatchesThatShareLaunchesGoDeeperInSlotsThatAreAddedLater) {
  const Spreading dataset{
      .kernels = kernels_.get(), .ahead = 1, .count = 20'000, .kernel_time = Ms(4)};
  DataLoader loader(dataset, {.batch_size = kRows, .num_workers = 2, .device = "cuda"});
  const std::size_t first_ring_bytes = loader.stats().ring_bytes;
  Epoch epoch = loader.epoch(0);
  std::size_t taken = 0;
  for (; taken < 5000 && *dataset.launched <= taken + 24; ++taken)
    expect_batch(epoch.next(), taken);
  EXPECT_GT(*dataset.launched, taken + 24);
  EXPECT_GT(loader.stats().ring_bytes, 4 * first_ring_bytes);
}

}  // namespace
}  // namespace pinfeed::test
