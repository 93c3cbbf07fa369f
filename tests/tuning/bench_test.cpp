#include <gtest/gtest.h>

#include <atomic>
#include <map>
#include <nlohmann/json.hpp>
#include <set>
#include <thread>

#include <pinfeed/detail/simulated_gpu.hpp>
#include <pinfeed/pinfeed.hpp>

#include "engine/recorder.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace pinfeed {
namespace {

using test::error_of;
using test::says;

constexpr std::chrono::milliseconds kBrief{20};
constexpr std::chrono::milliseconds kNoTime{0};

/// Its count of reads is right for thread workers.
struct Draws {
  std::size_t count = 10;
  std::chrono::milliseconds delay{0};
  std::shared_ptr<std::atomic<std::size_t>> reads = std::make_shared<std::atomic<std::size_t>>();

  std::size_t size() const { return count; }
  static Schema schema() { return {{"draw", DType::int64, {}}}; }
  void get(std::size_t /*index*/, Sample& out) const {
    std::this_thread::sleep_for(delay);
    ++*reads;
    out.field<std::int64_t>("draw")[0] = static_cast<std::int64_t>(out.rng()() >> 1U);
  }
};

TEST(Bench, RepeatsASmallDataSetIntoFullBatchesThatAreLoadedAnew) {
  const Draws data;
  std::set<std::size_t> sizes;
  std::set<std::int64_t> draws;
  const auto step = [&](const Batch& batch) {
    sizes.insert(batch.size());
    for (const std::int64_t draw : batch["draw"].host<std::int64_t>()) draws.insert(draw);
  };
  const BenchResult result =
      bench(data, {.batch_size = 16, .shuffle = true, .num_workers = 0, .drop_last = true},
            {step, kBrief, kBrief});
  EXPECT_EQ(sizes, std::set<std::size_t>{16});
  EXPECT_EQ(draws.size(), *data.reads);
  EXPECT_GT(*data.reads, result.stats.samples);
  EXPECT_EQ(result.stats.samples, 16 * result.stats.batches);
  EXPECT_TRUE(result.options.shuffle);
  EXPECT_FALSE(result.options.sampler);
}

TEST(Bench, CountsExactlyTheEpochsThatItIsAskedFor) {
  const LoaderOptions options{.batch_size = 4, .num_workers = 2};
  const BenchResult result = bench(Draws{}, options, {.warm_up = kBrief, .epochs = 3});
  EXPECT_EQ(result.stats.samples, 30);
  EXPECT_EQ(result.stats.batches, 9);
  EXPECT_GT(result.first_batch_seconds, 0);
  EXPECT_FALSE(result.fed_ratio());
}

TEST(Bench, ReadsNothingBeforeAnEpochWithoutWarmUp) {
  const Draws data;
  bench(data, {.batch_size = 4, .num_workers = 0}, {.warm_up = kNoTime, .epochs = 1});
  EXPECT_EQ(*data.reads, 10);
}

// The next two bound the speed from above by what sleeping allows, which no load can break.

TEST(Bench, IsNotFlatteredByBatchesThatPiledUpDuringASlowFirstStep) {
  bool is_first = true;
  const auto step = [&](const Batch& /*batch*/) {
    if (std::exchange(is_first, false)) std::this_thread::sleep_for(std::chrono::milliseconds(150));
  };
  const BenchResult result =
      bench(Draws{.delay = std::chrono::milliseconds(5)}, {.num_workers = 1, .prefetch_batches = 8},
            {step, std::chrono::milliseconds(1), kNoTime});
  const double most_per_second = 200;
  EXPECT_LT(result.samples_per_second(), 1.5 * most_per_second);
}

TEST(Bench, StopsTheClockOnlyWhenTheGpuHasRunEveryStep) {
  const detail::SimulatedGpus gpus;
  std::atomic<int> unfinished = 0;
  const auto step = [&](const Batch& /*batch*/) {
    ++unfinished;
    gpus.driver().launch(nullptr, [&] {
      std::this_thread::sleep_for(std::chrono::milliseconds(10));
      --unfinished;
    });
  };
  const BenchResult result =
      bench(Draws{}, {.num_workers = 1, .device = "cuda", .worker_mode = WorkerMode::thread},
            {step, kBrief, kBrief});
  EXPECT_EQ(unfinished, 0);
  EXPECT_LE(result.samples_per_second(), 100);
  EXPECT_LE(result.step_samples_per_second.value_or(1000), 100);
  EXPECT_TRUE(result.stats.ring_is_pinned);
}

TEST(Bench, TakesAStream) {
  struct FiveSamples final : StreamReader {
    int left = 5;
    bool next(Sample& /*out*/) override { return left-- > 0; }
  };
  const StreamDataset stream{Draws::schema(),
                             [](const StreamPart&) { return std::make_unique<FiveSamples>(); }};
  const LoaderOptions options{.batch_size = 5, .num_workers = 2};
  EXPECT_EQ(bench(stream, options, {.warm_up = kBrief, .epochs = 2}).stats.samples, 20);
  EXPECT_GT(bench(stream, options, {nullptr, kBrief, kBrief}).stats.samples, 20);
}

TEST(Bench, RefusesWhatCannotBeMeasured) {
  EXPECT_THAT(error_of([] { bench(Draws{}, {}, {.duration = kNoTime}); }), says("duration is 0"));
  EXPECT_THAT(error_of([] { bench(Draws{}, {}, {.epochs = -1}); }), says("epochs is -1"));
  EXPECT_THAT(error_of([] { bench(Draws{.count = 0}); }), says("empty"));
  EXPECT_THAT(error_of([] { tune(Draws{}, {}, {.rounds = 0}); }), says("rounds is 0"));
  const test::CapturedLog log;
  EXPECT_THAT(
      error_of([] { bench(Draws{}, {.batch_size = 11, .drop_last = true}, {.epochs = 1}); }),
      says("no batches", "drop_last"));
}

TEST(Timeline, IsJsonWithANamedTrackForEverySpanAndAWaitForEveryBatch) {
  const test::TempFolder folder;
  const std::string file = folder.path() / "timeline.json";
  bench(Draws{}, {.batch_size = 4, .num_workers = 2, .trace_file = file},
        {.warm_up = kNoTime, .epochs = 2});

  const auto timeline = nlohmann::json::parse(test::read_file(file));
  EXPECT_EQ(timeline.at("version"), 1);
  std::map<int, std::string> tracks;
  std::map<std::string, int> spans;
  for (const auto& event : timeline.at("traceEvents")) {
    if (event.at("name") == "thread_name") tracks[event.at("tid")] = event.at("args").at("name");
    if (event.at("ph") != "X") continue;
    EXPECT_GE(event.at("ts").get<double>(), 0);
    EXPECT_GE(event.at("dur").get<double>(), 0);
    ++spans[tracks.at(event.at("tid")).substr(0, 6) + ": " + event.at("name").get<std::string>()];
  }
  EXPECT_EQ(spans["consum: wait"], 6);
  EXPECT_EQ(spans["consum: step"], 6);
  EXPECT_GE(spans["worker: load"], 6);
}

TEST(Timeline, KeepsTheLengthsOfGpuSpansThatTheHostSawLateAndLetsNoneOverlap) {
  const test::TempFolder folder;
  const std::filesystem::path file = folder.path() / "trace.json";
  {
    detail::Recorder recorder(file.string());
    const std::int64_t now = detail::now_ns();
    for (const int start_us : {1000, 1060, 1120}) {
      recorder.add_span("copy", detail::Track::copy, 0, now + start_us * 1000L, 100'000);
    }
  }
  std::vector<double> starts;
  const auto timeline = nlohmann::json::parse(test::read_file(file));
  for (const auto& event : timeline.at("traceEvents")) {
    if (event.at("ph") != "X") continue;
    EXPECT_EQ(event.at("dur"), 100);
    starts.push_back(event.at("ts"));
  }
  ASSERT_EQ(starts.size(), 3U);
  EXPECT_NEAR(starts[1] - starts[0], 100, 1e-4);
  EXPECT_NEAR(starts[2] - starts[1], 100, 1e-4);
}

TEST(Tune, TriesEverySettingAndReturnsOptionsThatKeepTheRest) {
  const detail::SimulatedGpus gpus;
  std::pair<std::size_t, std::size_t> progress;
  const TuneResult result = tune(
      Draws{}, {.batch_size = 3, .seed = 7, .device = "cuda", .worker_mode = WorkerMode::thread},
      {.duration = kBrief,
       .warm_up = kNoTime,
       .num_workers = {2, 0, 2},
       .rounds = 2,
       .on_progress = [&](std::size_t done, std::size_t total) {
         progress = {done, total};
       }});

  std::vector<std::pair<int, bool>> tried;
  std::size_t trials = 0;
  for (const TuneRow& row : result.rows) {
    trials += row.trials.size();
    if (row.num_workers.is_automatic()) continue;
    tried.emplace_back(row.median().stats.workers, row.median().stats.ring_is_pinned);
  }
  EXPECT_EQ(tried, (decltype(tried){{0, true}, {2, true}, {0, false}, {2, false}}));
  EXPECT_EQ(progress, std::pair(trials, trials));
  EXPECT_EQ(result.rows.front().trials.size(), 2);
  EXPECT_EQ(result.options.num_workers, result.rows[result.recommended].num_workers);
  EXPECT_EQ(result.options.seed, 7);
}

}  // namespace
}  // namespace pinfeed
