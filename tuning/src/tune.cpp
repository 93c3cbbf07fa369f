#include <pinfeed/tune.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/out_of_memory_error.hpp>

#include <pinfeed/detail/settings.hpp>
#include <pinfeed/detail/timed_loader.hpp>
#include "ranking.hpp"
#include "trial.hpp"

namespace pinfeed {
namespace {

bool can_decode_on_gpu(AnyDataset dataset, Device device, std::size_t batch_size) {
  dataset.prepare({device, Decode::gpu, batch_size});
  return !dataset.device_stages().empty();
}

bool can_decode_on_gpu(const StreamDataset& stream, Device /*device*/, std::size_t /*batch_size*/) {
  return stream.offload && !stream.device_stages.empty();
}

std::vector<TuneRow> rows_to_try(TuneOptions how, Device device, bool has_gpu_decode) {
  if (how.num_workers.empty()) {
    how.num_workers = detail::worker_counts_to_try(detail::automatic_worker_count());
  }
  std::ranges::sort(how.num_workers);
  how.num_workers.erase(std::unique(how.num_workers.begin(), how.num_workers.end()),
                        how.num_workers.end());
  if (how.pin_memory.empty()) {
    how.pin_memory = device.is_cuda() ? std::vector{true, false} : std::vector{false};
  }
  if (how.decode.empty()) {
    how.decode =
        has_gpu_decode ? std::vector{Decode::cpu, Decode::gpu} : std::vector{Decode::automatic};
  }
  std::vector<TuneRow> rows(1);
  for (const Decode decode : how.decode) {
    for (const bool pin_memory : how.pin_memory) {
      for (const int workers : how.num_workers) rows.push_back({workers, pin_memory, decode});
    }
  }
  return rows;
}

LoaderOptions with_settings_of(const TuneRow& row, LoaderOptions options) {
  options.num_workers = row.num_workers;
  options.pin_memory = row.pin_memory;
  options.decode = row.decode;
  return options;
}

using RunTrial = std::function<BenchResult(const LoaderOptions&, const BenchOptions&,
                                           std::optional<double> step_speed)>;

class Tuner {
 public:
  Tuner(RunTrial run_trial, LoaderOptions options, const TuneOptions& how)
      : run_trial_(std::move(run_trial)), options_(std::move(options)), how_(how) {
    if (how.rounds < 1)
      throw Error(fmt::format("rounds is {}. It must be at least 1.", how.rounds));
  }

  TuneResult run(const std::function<bool(Device)>& has_gpu_decode) {
    const LoaderOptions given = options_;
    options_.trace_file.clear();
    const Device device = Device::choose(options_.device);
    options_.device = device.name();
    TuneResult result{rows_to_try(how_, device, device.is_cuda() && has_gpu_decode(device))};
    total_ = result.rows.size();
    // The first pass over the files fills the page cache, which would count against the first row.
    TuneRow discarded;
    measure(discarded);
    for (TuneRow& row : result.rows) measure_and_count(row);

    const std::vector<std::size_t> finalists = detail::finalists(result.rows);
    total_ += finalists.size() * static_cast<std::size_t>(how_.rounds - 1);
    for (int round = 1; round < how_.rounds; ++round) {
      for (const std::size_t i : finalists) measure_and_count(result.rows[i]);
    }
    if (std::ranges::all_of(result.rows, [](const TuneRow& row) { return row.trials.empty(); })) {
      std::rethrow_exception(out_of_memory_);
    }
    detail::rank_rows(result);
    result.options = with_settings_of(result.rows[result.recommended], given);
    return result;
  }

 private:
  void measure_and_count(TuneRow& row) {
    if (row.error.empty()) measure(row);
    ++done_;
    if (how_.on_progress) how_.on_progress(done_, total_);
  }

  void measure(TuneRow& row) {
    try {
      row.trials.push_back(run_trial_(with_settings_of(row, options_),
                                      {how_.step, how_.duration, how_.warm_up}, step_speed_));
      step_speed_ = row.trials.back().step_samples_per_second;
      std::ranges::sort(row.trials, {}, &BenchResult::samples_per_second);
    } catch (const OutOfMemoryError& error) {
      out_of_memory_ = std::current_exception();
      row.error = error.what();
      row.trials.clear();
    }
  }

  RunTrial run_trial_;
  LoaderOptions options_;
  const TuneOptions& how_;
  std::optional<double> step_speed_;
  std::exception_ptr out_of_memory_;
  std::size_t done_ = 0;
  std::size_t total_ = 0;
};

template <class Data>
TuneResult tune_data(const Data& data, const LoaderOptions& options, const TuneOptions& how) {
  const auto run_trial = [&](const auto&... arguments) {
    return detail::run_trial(data, arguments...);
  };
  return Tuner(run_trial, options, how).run([&](Device device) {
    return can_decode_on_gpu(data, device, options.batch_size);
  });
}

}  // namespace

TuneResult detail::tune_loader(const MakeTimedLoader& make, const LoaderOptions& options,
                               const TuneOptions& how) {
  const auto run_trial = [&](LoaderOptions chosen, const BenchOptions& times,
                             std::optional<double> step_speed) {
    chosen.pin_memory = options.pin_memory;
    return bench_loader(make, chosen, times, step_speed);
  };
  return Tuner(run_trial, options, how).run([](Device /*device*/) { return false; });
}

TuneResult tune(const AnyDataset& dataset, const LoaderOptions& options, const TuneOptions& how) {
  return tune_data(dataset, options, how);
}

TuneResult tune(const StreamDataset& stream, const LoaderOptions& options, const TuneOptions& how) {
  return tune_data(stream, options, how);
}

}  // namespace pinfeed
