#include <gtest/gtest.h>

#include <algorithm>

#include <pinfeed/sampler.hpp>
#include <pinfeed/tune.hpp>

#include "gpu_watcher.hpp"
#include "plot.hpp"
#include "ranking.hpp"
#include "support/errors.hpp"
#include "verdict.hpp"

namespace pinfeed {
namespace {

using detail::verdict_on;
using test::says;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

/// Ten seconds at 1,000 samples/s on 8 cores and a GPU, with `workers` that are always busy.
BenchResult starved_run(int workers) {
  return {.options = {.batch_size = 100, .pin_memory = true, .device = "cuda:0"},
          .usable_cpus = 8,
          .stats = {.batches = 100,
                    .samples = 10'000,
                    .elapsed_seconds = 10,
                    .wait_seconds = 6,
                    .worker_seconds = 9.5 * std::max(workers, 1),
                    .workers = workers,
                    .ring_is_pinned = true}};
}

TEST(Verdict, RecommendsTheBlockShuffleOnlyIfItIsOff) {
  BenchResult run = starved_run(8);
  run.stats.network_wait_seconds = 60;
  run.stats.network_requests = 10'000;
  run.stats.fetched_bytes = 1'000'000;
  EXPECT_THAT(verdict_on(run), says("Limited by the network", "block shuffle"));
  run.options.sampler = block_shuffled_sampler();
  EXPECT_THAT(verdict_on(run), says("Limited by the network", "block_samples"));
  EXPECT_THAT(verdict_on(run), Not(HasSubstr("block shuffle")));
}

TEST(Verdict, AsksForAWorkerOnEachIdleCore) {
  EXPECT_THAT(verdict_on(starved_run(2)), says("2 workers", "raise num_workers to 8"));
  EXPECT_THAT(verdict_on(starved_run(0)), says("calling thread", "raise num_workers to 8"));
}

TEST(Verdict, OfTuneAdvisesNoSettingThatItHasJustTried) {
  const auto advice = [](const BenchResult& run) {
    return to_text(TuneResult{.rows = {{.num_workers = run.stats.workers, .trials = {run}}}});
  };
  EXPECT_THAT(advice(starved_run(2)), says("Limited by 2 workers, with 8 cores to use."));
  EXPECT_THAT(advice(starved_run(2)), Not(HasSubstr("raise num_workers")));
  BenchResult idle = starved_run(8);
  idle.stats.worker_seconds = 10;
  EXPECT_THAT(advice(idle), says("prefetch_batches to 20"));
}

TEST(Verdict, OffersTheGpuOnlyWhereTheCoresAreBusyDecoding) {
  BenchResult run = starved_run(8);
  run.options.decode = Decode::cpu;
  EXPECT_THAT(verdict_on(run), says("Limited by the CPU", "more cores"));
  run.stats.decode_seconds = 50;
  EXPECT_THAT(verdict_on(run), says("set decode to auto"));
  run.options.decode = Decode::automatic;
  EXPECT_THAT(verdict_on(run), says("baseline JPEGs or PNGs"));
  run.stats.decoded.video = 16;
  EXPECT_THAT(verdict_on(run), says("videos in a codec"));
  run.options.device = "cpu";
  EXPECT_THAT(verdict_on(run), says("device=cuda"));
}

TEST(Verdict, AsksForMoreWorkersThanCoresWhenTheyWaitForStorage) {
  BenchResult run = starved_run(8);
  run.stats.read_seconds = 57;
  EXPECT_THAT(verdict_on(run), says("reading, 75%", "num_workers to 16"));
}

TEST(Verdict, NamesTheMemoryCacheWhenReadingLimitsALoaderOnAGpu) {
  BenchResult run = starved_run(8);
  run.stats.read_seconds = 57;
  EXPECT_THAT(verdict_on(run), says("Limited by reading", "set cache_bytes"));
  EXPECT_THAT(detail::verdict_for(run, detail::Audience::native_data_loader),
              says("pinfeed.Loader with cache_bytes"));
  EXPECT_THAT(detail::verdict_for(run, detail::Audience::python_dataset),
              Not(HasSubstr("cache_bytes")));
  run.options.cache_bytes = 1000;
  EXPECT_THAT(verdict_on(run), says("after the first epoch", "raise cache_bytes"));
  run.options.device = "cpu";
  EXPECT_THAT(verdict_on(run), Not(HasSubstr("cache_bytes")));
}

TEST(Verdict, NamesNoDepthBelowWhatTheDefaultReaches) {
  BenchResult run = starved_run(8);
  run.stats.worker_seconds = 16;
  run.options.prefetch_batches = 4;
  EXPECT_THAT(verdict_on(run), says("prefetch_batches to 20"));
  run.options.device = "cpu";
  EXPECT_THAT(verdict_on(run), says("prefetch_batches to 8"));
  run.options.device = "cuda";
  run.options.prefetch_batches = 16;
  EXPECT_THAT(verdict_on(run), says("prefetch_batches to 32"));
}

TEST(Verdict, TellsPageableCopiesFromAFullBus) {
  BenchResult run = starved_run(8);
  run.stats.worker_seconds = 20;
  run.stats.copy_seconds = 9;
  run.stats.copied_bytes = 480'000'000'000;
  EXPECT_THAT(verdict_on(run), says("bus, at 48.0 GB/s", "smaller dtype"));
  run.stats.ring_is_pinned = false;
  EXPECT_THAT(verdict_on(run), says("refused to pin"));
  run.options.pin_memory = false;
  EXPECT_THAT(verdict_on(run), says("90% of the time", "turn pin_memory on"));
}

TEST(Verdict, BlamesTheDeviceStageOrTheHandOverWhenWorkersAreIdle) {
  BenchResult run = starved_run(8);
  run.stats.worker_seconds = 16;
  EXPECT_THAT(verdict_on(run), says("busy 20%", "prefetch_batches to 20"));
  run.stats.device_stage_seconds = 19;
  EXPECT_THAT(verdict_on(run), says("the GPU's decoding"));
}

TEST(Verdict, GoesByTheFedRatioWhenThereIsAStep) {
  BenchResult run = starved_run(2);
  run.step_samples_per_second = 2500;
  EXPECT_THAT(verdict_on(run), says("raise num_workers"));

  run.stats.wait_seconds = 0.05;
  run.step_samples_per_second = 1010;
  EXPECT_THAT(verdict_on(run), says("keeps up", "99%"));

  run.step_samples_per_second = 1250;
  run.stats.offloaded_samples = 10'000;
  EXPECT_THAT(verdict_on(run), says("hardly waits", "80%", "decoding shares its GPU"));
  run.stats.offloaded_samples = 0;
  run.stats.workers = 8;
  EXPECT_THAT(verdict_on(run), says("lower num_workers"));
}

TEST(GpuReadings, AreSummedUpWithEachThrottleReasonOnce) {
  GpuUse use;
  detail::add_gpu_reading(
      use, {.used_bytes = 7, .utilisation = 0.5, .throttle_reasons = {"power cap"}}, 0.2);
  detail::add_gpu_reading(use, {.used_bytes = 9, .throttle_reasons = {"power cap", "temperature"}},
                          0.4);
  detail::add_gpu_reading(use, {.used_bytes = 8, .utilisation = 1.0}, 0.6);
  EXPECT_EQ(use.readings.size(), 2);
  EXPECT_DOUBLE_EQ(use.mean_utilisation, 0.75);
  EXPECT_EQ(use.peak_used_bytes, 9);

  BenchResult run = starved_run(2);
  run.gpu = use;
  EXPECT_THAT(verdict_on(run), says("throttled: power cap, temperature."));
  EXPECT_THAT(to_text(run), says("1,000 (10000 samples", "60% of the time", "75% (50% to 100%)"));
}

TuneRow row_at(OrAutomatic<int> workers, const std::vector<std::size_t>& speeds) {
  TuneRow row{workers};
  if (!workers.is_automatic()) row = {workers, true, Decode::gpu};
  for (const std::size_t speed : speeds) {
    row.trials.push_back({.stats = {.samples = speed, .elapsed_seconds = 1}});
  }
  return row;
}

TuneResult ranked(std::vector<TuneRow> rows) {
  TuneResult result{std::move(rows)};
  detail::rank_rows(result);
  return result;
}

TEST(Ranking, KeepsTheAutomaticSettingsUnlessARowIsClearlyFaster) {
  const TuneRow steady = row_at(8, {999, 1000, 1001});
  EXPECT_EQ(ranked({row_at(automatic, {979, 980, 981}), steady}).recommended, 0);
  EXPECT_EQ(ranked({row_at(automatic, {929, 930, 931}), steady}).recommended, 1);
  EXPECT_EQ(ranked({row_at(automatic, {860, 930, 1020}), steady}).recommended, 0);
  EXPECT_EQ(ranked({row_at(automatic, {100, 800, 1500}), steady}).recommended, 1);
}

TEST(Ranking, TakesTheFewestWorkersOfAPlateauAndIgnoresOneLuckyTrial) {
  const TuneResult result =
      ranked({row_at(automatic, {500, 500, 500}), row_at(1, {1200}), row_at(2, {600, 610, 2000}),
              row_at(4, {985, 990, 995}), row_at(8, {995, 1000, 1005})});
  EXPECT_EQ(result.fastest, 4);
  EXPECT_EQ(result.recommended, 3);
  EXPECT_THAT(to_text(result),
              says("985 to 995", "99% of the fastest",
                   ".num_workers = 4, .pin_memory = true, .decode = pf::Decode::gpu",
                   "--num-workers 4 --pin-memory --decode gpu"));
}

TEST(Ranking, RepeatsTheAutomaticTheFastestAndTheCheapestGoodRows) {
  const std::vector rows{row_at(automatic, {100}), row_at(0, {500}), row_at(1, {820}),
                         row_at(2, {950}),         row_at(3, {}),    row_at(4, {960}),
                         row_at(5, {970}),         row_at(6, {980}), row_at(7, {990}),
                         row_at(8, {1000})};
  EXPECT_THAT(detail::finalists(rows), ElementsAre(0, 3, 5, 7, 8, 9));
  EXPECT_THAT(detail::worker_counts_to_try(12), ElementsAre(0, 1, 2, 4, 8, 12));
  EXPECT_THAT(detail::worker_counts_to_try(1), ElementsAre(0, 1));
}

TEST(TunePage, KeepsUsersTextAsTextAndLoadsNothing) {
  TuneResult result = ranked({row_at(automatic, {900}), row_at(1, {500}), row_at(2, {})});
  result.rows[2].error = "no room";
  result.rows[0].trials[0].gpu = GpuUse{.name = "<b>", .readings = {{0.2, 0.5}, {0.4, 0.93}}};
  const std::string page = to_html(result, "</title><script>'&\"\x1b\xff");
  EXPECT_THAT(page, says("&#60;/title&#62;&#60;script&#62;&#39;&#38;&#34;\\x", "out of memory",
                         "num_workers 1: 500", "<title>93%</title>"));
  for (const char* part : {"<script", "<b>", "\x1b", "\xff", "src=", "href=", "nan"}) {
    EXPECT_THAT(page, Not(HasSubstr(part)));
  }
}

TEST(TunePage, HasAxesThatEndOnARoundNumber) {
  EXPECT_EQ(detail::axis_up_to(113'000, "").ticks.back().label, "120,000");
  EXPECT_EQ(detail::axis_up_to(100, "").ticks.back().label, "100");
  EXPECT_EQ(detail::axis_up_to(0.75, "").ticks.back().label, "0.8");
  EXPECT_GT(detail::axis_up_to(0, "").ticks.size(), 1);
}

}  // namespace
}  // namespace pinfeed
