#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <pinfeed/tune.hpp>

// bench and tune for a loader that is no pinfeed::DataLoader, as Python's is not.

namespace pinfeed::detail {

/// A loader and the step that uses its batches, as a trial drives them.
class TimedLoader {
 public:
  virtual ~TimedLoader() = default;

  virtual void start_epoch(std::int64_t number) = 0;
  /// Drops the batch in hand and takes the next. False at the epoch's end.
  virtual bool next() = 0;
  virtual bool has_step() const = 0;
  /// Runs the step, if there is one, on the batch in hand.
  virtual void step() = 0;
  virtual std::size_t samples_in_hand() const = 0;
  /// Ends the workers. The batch in hand stays.
  virtual void close() = 0;

  virtual LoaderOptions options() const = 0;
  virtual LoaderStats stats() const = 0;
  /// 0 if it is not known.
  virtual std::size_t batches_in_epoch() = 0;
  /// At least as many batches as it can have ready.
  virtual std::size_t lookahead() const = 0;
  /// Otherwise all workers share each batch.
  virtual bool has_one_worker_a_batch() const = 0;
};

using MakeTimedLoader = std::function<std::unique_ptr<TimedLoader>(const LoaderOptions&)>;

/// Whose options a report names.
enum class Audience {
  /// C++, the command and pinfeed.Loader.
  general,
  python_loader,
  /// pinfeed.DataLoader on the native path.
  native_data_loader,
  /// pinfeed.DataLoader on a Python data set. Its stats hold the time that fetching was blocked as
  /// read_seconds, the rest of fetching as decode_seconds, and collating as transform_seconds.
  python_dataset,
};

/// These two ignore `how.step`. `step_speed` spares the measuring of the step alone.
BenchResult bench_loader(const MakeTimedLoader& make, const LoaderOptions& options,
                         const BenchOptions& how, std::optional<double> step_speed = {});
TuneResult tune_loader(const MakeTimedLoader& make, const LoaderOptions& options,
                       const TuneOptions& how);

std::string verdict_for(const BenchResult& result, Audience audience);
std::string text_for(const BenchResult& result, Audience audience);
std::string text_for(const TuneResult& result, Audience audience);
std::string html_for(const TuneResult& result, std::string_view title, Audience audience);

}  // namespace pinfeed::detail
