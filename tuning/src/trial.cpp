#include "trial.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <pinfeed/detail/block_shuffle.hpp>
#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/launcher.hpp>
#include <pinfeed/detail/stats_fields.hpp>

#include "consumer.hpp"
#include "core_loader.hpp"
#include "gpu_watcher.hpp"
#include "long_epoch.hpp"
#include "verdict.hpp"

namespace pinfeed::detail {
namespace {

constexpr std::size_t kLeastTimedBatches = 4;
/// A batch that took this long to arrive had not been prefetched.
constexpr double kCertainWaitSeconds = 0.02;
constexpr double kMostStepAloneSeconds = 1;

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

LoaderStats stats_between(const LoaderStats& start, LoaderStats end, double seconds) {
  visit_totals([](const char* /*name*/, auto& total, auto before) { total -= before; }, end, start);
  end.elapsed_seconds = seconds;
  end.wait_seconds = std::clamp(end.wait_seconds, 0.0, seconds);
  return end;
}

const BenchOptions& checked_bench_options(const BenchOptions& how) {
  const double duration = how.duration.count();
  const double warm_up = how.warm_up.count();
  if (!std::isfinite(duration + warm_up) || duration <= 0 || warm_up < 0) {
    throw Error(fmt::format(
        "duration is {} s and warm_up {} s. Use a positive duration, and a warm_up of 0 or more.",
        duration, warm_up));
  }
  if (how.epochs < 0) {
    throw Error(fmt::format("epochs is {}. Use 1 or more, or 0 to go by duration.", how.epochs));
  }
  return how;  // NOLINT(bugprone-return-const-ref-from-parameter): it outlives the trial
}

/// One measurement of one loader.
class Trial {
 public:
  Trial(const LoaderOptions& options, const BenchOptions& how)
      : how_(checked_bench_options(how)),
        device_(Device::choose(options.device)),
        consumer_(device_, options.stream) {
    gpu_status(device_);  // NVML is slow to start, which is no part of the measurement
  }

  BenchResult run(const MakeTimedLoader& make, LoaderOptions options,
                  std::optional<double> step_speed) {
    options.device = device_.name();
    BenchResult result{.usable_cpus = cpu_limits().usable(), .step_samples_per_second = step_speed};
    construction_ = {};
    loader_ = make(options);
    result.options = loader_->options();
    time(result);
    result.first_batch_seconds = first_batch_seconds_.value_or(0);
    if (loader_->has_step() && !step_speed) result.step_samples_per_second = time_step_alone();
    result.verdict = verdict_on(result);
    return result;
  }

 private:
  void start_epoch(std::int64_t number) {
    epoch_number_ = number;
    loader_->start_epoch(number);
  }

  void use_batch() {
    if (!first_batch_seconds_) {
      consumer_.finish();
      first_batch_seconds_ = construction_.seconds();
    }
    consumer_.use(*loader_);
  }

  [[noreturn]] static void refuse_empty_epoch() {
    throw Error(
        "there is nothing to measure, since an epoch has no batches.\n  Lower batch_size, or turn "
        "drop_last off.");
  }

  void next_batch() {
    if (loader_->next()) return;
    start_epoch(epoch_number_ + 1);
    if (!loader_->next()) refuse_empty_epoch();
  }

  /// Goes on until what piled up during the first, slow steps is used up. True if the loader then
  /// has nothing in stock.
  bool warm_up() {
    // Whole epochs are timed from number 0, so nothing prefetched for a later one is of use to
    // them.
    start_epoch(how_.epochs > 0 ? 1 : 0);
    next_batch();
    use_batch();
    const Stopwatch clock;
    for (std::size_t batches = 1;; ++batches) {
      const Stopwatch wait;
      next_batch();
      const double waited = wait.seconds();
      use_batch();
      // Where each worker makes a whole batch, one wait says nothing about the others.
      const bool is_drained = !loader_->has_one_worker_a_batch() &&
                              waited >= std::max(kCertainWaitSeconds, wait.seconds() / 2);
      if (clock.seconds() >= how_.warm_up.count() &&
          (is_drained || batches > 2 * loader_->lookahead())) {
        return is_drained;
      }
    }
  }

  void time(BenchResult& result) {
    const bool is_drained = (how_.epochs > 0 && how_.warm_up.count() == 0) || warm_up();
    consumer_.finish();
    const LoaderStats before = loader_->stats();
    GpuWatcher watcher(device_);
    const Stopwatch clock;
    if (how_.epochs > 0) {
      run_epochs();
    } else {
      run_for_duration(clock,
                       std::max(kLeastTimedBatches, is_drained ? 0 : 4 * loader_->lookahead()));
    }
    consumer_.finish();
    const double seconds = clock.seconds();
    result.stats = stats_between(before, loader_->stats(), seconds);
    result.gpu = watcher.finish();
    if (result.stats.samples == 0) refuse_empty_epoch();
  }

  void run_for_duration(const Stopwatch& clock, std::size_t least_batches) {
    for (std::size_t batches = 1;; ++batches) {
      next_batch();
      use_batch();
      const double done =
          std::min(clock.seconds() / how_.duration.count(),
                   static_cast<double>(batches) / static_cast<double>(least_batches));
      if (how_.on_progress) how_.on_progress(std::min(done, 1.0));
      if (done >= 1) return;
    }
  }

  void run_epochs() {
    for (std::int64_t number = 0; number < how_.epochs; ++number) {
      start_epoch(number);
      const std::size_t batches = loader_->batches_in_epoch();
      const double batch_share = batches == 0 ? 0 : 1 / static_cast<double>(batches);
      auto done = static_cast<double>(number);
      while (loader_->next()) {
        use_batch();
        done += batch_share;
        if (how_.on_progress)
          how_.on_progress(std::min(done / static_cast<double>(how_.epochs), 1.0));
      }
    }
  }

  /// With the loader gone, so that it takes neither cores nor GPU time.
  double time_step_alone() {
    start_epoch(epoch_number_ + 1);
    next_batch();
    use_batch();
    consumer_.finish();
    loader_->close();
    use_batch();
    consumer_.finish();

    const Stopwatch clock;
    const double seconds = std::min(how_.duration.count(), kMostStepAloneSeconds);
    std::size_t steps = 0;
    for (; steps < kLeastTimedBatches || clock.seconds() < seconds; ++steps) use_batch();
    consumer_.finish();
    return static_cast<double>(steps * loader_->samples_in_hand()) / clock.seconds();
  }

  const BenchOptions& how_;
  Device device_;
  PacedConsumer consumer_;
  Stopwatch construction_;
  std::optional<double> first_batch_seconds_;
  std::unique_ptr<TimedLoader> loader_;
  std::int64_t epoch_number_ = 0;
};

template <class Data>
MakeTimedLoader maker_of(Data& data, const BenchOptions& how) {
  return [&](const LoaderOptions& options) {
    return std::make_unique<CoreLoader>(std::move(data), options, how.step);
  };
}

}  // namespace

BenchResult bench_loader(const MakeTimedLoader& make, const LoaderOptions& options,
                         const BenchOptions& how, std::optional<double> step_speed) {
  return Trial(options, how).run(make, options, step_speed);
}

BenchResult run_trial(AnyDataset dataset, const LoaderOptions& options, const BenchOptions& how,
                      std::optional<double> step_speed) {
  LoaderOptions timed = options;
  // With both a sampler and shuffle, the loader is left to refuse them.
  if (how.epochs == 0 && !(options.sampler && options.shuffle)) {
    timed.shuffle = false;
    const int ranks =
        options.world_size.value_or(launched_rank().value_or(LaunchedRank{}).world_size);
    const auto own = with_chosen_lanes(options.sampler, dataset.size(),
                                       static_cast<std::size_t>(std::max(1, ranks)));
    timed.sampler = std::make_shared<LongEpochSampler>(own               ? own
                                                       : options.shuffle ? shuffled_sampler()
                                                                         : sequential_sampler());
  }
  // A warm-up would fill the disk cache, and so hide what the first epoch costs.
  BenchOptions plan = how;
  if (how.epochs > 0 && dataset.is_remote()) plan.warm_up = {};
  BenchResult result = bench_loader(maker_of(dataset, how), timed, plan, step_speed);
  result.options.shuffle = options.shuffle;
  result.options.sampler = options.sampler;
  return result;
}

BenchResult run_trial(StreamDataset stream, const LoaderOptions& options, const BenchOptions& how,
                      std::optional<double> step_speed) {
  return bench_loader(maker_of(stream, how), options, how, step_speed);
}

}  // namespace pinfeed::detail

namespace pinfeed {

BenchResult bench(AnyDataset dataset, const LoaderOptions& options, const BenchOptions& how) {
  return detail::run_trial(std::move(dataset), options, how, std::nullopt);
}

BenchResult bench(StreamDataset stream, const LoaderOptions& options, const BenchOptions& how) {
  return detail::run_trial(std::move(stream), options, how, std::nullopt);
}

}  // namespace pinfeed
