#include <fstream>
#include <set>

#include "loader/datasets.hpp"

namespace pinfeed::test {
namespace {

struct Sparse {
  std::size_t size() const { return 40; }
  Schema schema() const { return {{"a", DType::int32, {3}}, {"b", DType::int32, {variable}}}; }
  void get(std::size_t index, Sample& out) const {
    if (index >= 30) return;
    out.field<std::int32_t>("a")[index < 15 ? 2 : 0] = 9;
    if (index < 15) out.field<std::int32_t>("b", 2)[0] = 9;
  }
};

struct PerWorker {
  int worker = -1;
  int count = 0;
  int starts = 0;

  std::size_t size() const { return 64; }
  Schema schema() const { return {{"who", DType::int32, {3}}}; }
  void init_worker(const WorkerInfo& info) { *this = {info.id, info.count, starts + 1}; }
  void get(std::size_t /*index*/, Sample& out) const {
    const auto who = out.field<std::int32_t>("who");
    who[0] = worker;
    who[1] = count;
    who[2] = starts;
  }
};

struct Batched : Counting {
  std::shared_ptr<std::atomic<std::size_t>> largest = shared_atomic<std::size_t>();

  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    if (indices.size() > *largest) *largest = indices.size();
    for (std::size_t i = indices.size(); i-- > 0;) get(indices[i], out[i]);
  }
};

struct SlowDisk : Counting {
  std::shared_ptr<std::atomic<int>> hints = shared_atomic<int>();
  Ms latency{};

  void will_need(std::size_t /*index*/) const { ++*hints; }
  void get(std::size_t index, Sample& out) const {
    if (latency > Ms(0)) out.begin(Phase::read);
    std::this_thread::sleep_for(latency);
    out.begin(Phase::decode);
    Counting::get(index, out);
  }
};

TEST_P(EveryWorkerKind, DeliversEverySampleInOrderWithAShortLastBatch) {
  DataLoader loader(Counting{10}, GetParam().applied_to({.batch_size = 4}));
  EXPECT_EQ(loader.size(), 3);
  std::vector<Shape> shapes;
  std::vector<std::int64_t> indices;
  for (const Batch& batch : loader.epoch(0)) {
    EXPECT_TRUE(holds_its_samples(batch));
    shapes.push_back(batch["x"].shape());
    for (const std::int64_t index : batch["index"].host<std::int64_t>()) indices.push_back(index);
  }
  EXPECT_THAT(shapes, ElementsAre(Shape{4, 4}, Shape{4, 4}, Shape{2, 4}));
  EXPECT_EQ(indices, first_numbers(10));
  EXPECT_EQ(loader.stats().samples, 10);
}

TEST(DataLoader, GivesTheSameBytesWhateverTheWorkersAndThePrefetch) {
  const LoaderOptions base{.batch_size = 16, .shuffle = true, .num_workers = 0, .seed = 5};
  DataLoader reference(Counting{203}, base);
  const auto expected = contents_of(reference.epoch(3));
  for (const WorkerMode mode : {WorkerMode::process, WorkerMode::thread}) {
    for (const int workers : {1, 5}) {
      for (const std::size_t prefetch : {1U, 2U, 7U}) {
        LoaderOptions options = WorkerSetting{workers, mode}.applied_to(base);
        options.prefetch_batches = prefetch;
        DataLoader loader(Counting{203}, options);
        contents_of(loader.epoch(2));
        EXPECT_EQ(contents_of(loader.epoch(3)), expected);
      }
    }
  }
}

TEST(DataLoader, DrawsDifferBetweenSamplesEpochsRanksAndSeeds) {
  std::set<std::uint64_t> draws;
  for (const std::uint64_t seed : {0U, 1U}) {
    for (const int rank : {0, 1}) {
      DataLoader loader(
          Counting{9},
          {.batch_size = 5, .num_workers = 2, .seed = seed, .rank = rank, .world_size = 2});
      for (const int epoch : {0, 1}) {
        for (const Batch& batch : loader.epoch(epoch)) {
          for (const auto draw : batch["draw"].host<std::uint64_t>()) draws.insert(draw);
        }
      }
    }
  }
  EXPECT_THAT(draws, SizeIs(2 * 2 * 2 * 5));
}

TEST(DataLoader, DropsAShortLastBatchOnRequestAndWarnsIfNoneIsLeft) {
  DataLoader loader(Counting{10}, {.batch_size = 4, .num_workers = 1, .drop_last = true});
  EXPECT_EQ(loader.size(), 2);
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(8));

  const CapturedLog log;
  DataLoader none(Counting{3}, {.batch_size = 4, .num_workers = 1, .drop_last = true});
  EXPECT_THAT(indices_of(none.epoch(0)), IsEmpty());
  EXPECT_THAT(log.warnings(), ElementsAre(says("no batches", "drop_last")));
}

TEST_P(EveryWorkerKind, StartsAnEpochAfreshAfterABreak) {
  DataLoader loader(Counting{50, kWide}, GetParam().applied_to({.batch_size = 4, .shuffle = true}));
  const auto first = contents_of(loader.epoch(0));
  for (const int epoch : {1, 0, 7, 0}) {
    Epoch left = loader.epoch(epoch);
    left.next();
  }
  EXPECT_EQ(contents_of(loader.epoch(0)), first);
}

TEST(DataLoader, RefusesAnEpochThatALaterOneHasEnded) {
  DataLoader loader(Counting{}, {.num_workers = 0});
  Epoch old = loader.epoch(0);
  loader.epoch(1);
  EXPECT_THAT(error_of([&] { old.next(); }), says("this epoch is over"));
}

TEST(DataLoader, PrefetchesAcrossTheEndOfAnEpoch) {
  const auto loads = shared_atomic<int>();
  DataLoader loader(Counting{8, 4, [=](std::size_t) { ++*loads; }},
                    {.batch_size = 2, .num_workers = 2, .prefetch_batches = 3});
  indices_of(loader.epoch(0));
  EXPECT_TRUE(eventually([&] { return *loads == 8 + 3 * 2; }));
  indices_of(loader.epoch(1));
  EXPECT_TRUE(eventually([&] { return *loads == 16 + 3 * 2; }));
}

TEST(DataLoader, LoadsNothingAheadWithoutWorkers) {
  std::vector<std::thread::id> callers;
  DataLoader loader(
      Counting{8, 4, [&](std::size_t) { callers.push_back(std::this_thread::get_id()); }},
      {.batch_size = 2, .num_workers = 0});
  loader.epoch(0).next();
  EXPECT_EQ(callers, std::vector(2, std::this_thread::get_id()));
}

TEST(DataLoader, KeepsEveryWorkerBusyWithBatchesOfOneSample) {
  const auto inside = shared_atomic<int>();
  const auto meet = [=](std::size_t) {
    ++*inside;
    if (!eventually([&] { return *inside >= 6; })) throw std::runtime_error("too few at once");
  };
  DataLoader loader(Counting{12, 4, meet}, {.batch_size = 1, .num_workers = 6});
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(12));
}

TEST_P(EveryWorkerKind, NeverShowsAnEarlierSampleInWhatGetLeavesOut) {
  DataLoader loader(Sparse{}, GetParam().applied_to({.batch_size = 5, .prefetch_batches = 1}));
  for (const Batch& batch : loader.epoch(0)) {
    const std::int64_t first = batch.indices()[0];
    const auto a = batch["a"].host<std::int32_t>().last(3);
    EXPECT_EQ(std::vector(a.begin(), a.end()),
              (std::vector{first >= 15 && first < 30 ? 9 : 0, 0, first < 15 ? 9 : 0}));
    EXPECT_EQ(batch["b"].shape(), (Shape{5, first < 15 ? 2 : 0}));
  }
}

TEST_P(EveryWorkerKind, KeptBatchesOutliveTheirLoaderUnchanged) {
  std::vector<Batch> kept;
  {
    DataLoader loader(Counting{80, kWide}, GetParam().applied_to({.batch_size = 4}));
    for (const Batch& batch : loader.epoch(0)) kept.push_back(batch);
  }
  ASSERT_THAT(kept, SizeIs(20));
  for (const Batch& batch : kept) EXPECT_TRUE(holds_its_samples(batch));
  const Tensor x = kept.front()["x"];
  kept.clear();
  EXPECT_EQ(x.host<std::int32_t>()[kWide + 1], 1001);
}

TEST(DataLoader, DeliversRingMemoryItselfEvenIfAllLabelsAreKept) {
  DataLoader loader(Counting{400, kWide}, {.batch_size = 4, .num_workers = 2});
  std::vector<Tensor> labels;
  std::set<const void*> addresses;
  for (const Batch& batch : loader.epoch(0)) {
    labels.push_back(batch["draw"]);
    addresses.insert(batch["x"].raw_data());
  }
  EXPECT_LE(addresses.size(), 3);
}

TEST_P(EveryWorkerKind, InitialisesEachWorkersOwnCopyOnce) {
  DataLoader loader(PerWorker{}, GetParam().applied_to({.batch_size = 1}));
  const int count = std::max(1, GetParam().workers);
  for (const Batch& batch : loader.epoch(0)) {
    EXPECT_THAT(values_of<std::int32_t>(batch["who"]),
                ElementsAre(::testing::AllOf(::testing::Ge(0), ::testing::Lt(count)), count, 1));
  }
}

TEST_P(EveryWorkerKind, ABatchedReadGivesWhatSingleReadsGive) {
  const LoaderOptions options = GetParam().applied_to({.batch_size = 48, .shuffle = true});
  const Batched batched;
  EXPECT_EQ(contents_of(DataLoader(batched, options).epoch(0)),
            contents_of(DataLoader(Counting{}, options).epoch(0)));
  EXPECT_GT(*batched.largest, 1);
}

TEST(DataLoader, AsksForReadAheadOnlyWhileReadsAreSlow) {
  for (const Ms latency : {Ms(0), Ms(1)}) {
    SlowDisk disk;
    disk.latency = latency;
    DataLoader loader(disk, {.batch_size = 20, .num_workers = 1});
    indices_of(loader.epoch(0));
    EXPECT_EQ(*disk.hints > 0, latency > Ms(0));
    EXPECT_GE(loader.stats().read_seconds, 0.1 * static_cast<double>(latency.count()));
    EXPECT_GT(loader.stats().decode_seconds, 0);
  }
}

TEST(DataLoader, TakesADataSetThatCanOnlyBeMoved) {
  struct MoveOnly : Counting {
    std::unique_ptr<int> handle;
  };
  DataLoader loader(MoveOnly{}, {.batch_size = 10, .num_workers = 1});
  EXPECT_EQ(indices_of(loader.epoch(0)), first_numbers(100));
}

}  // namespace
}  // namespace pinfeed::test
