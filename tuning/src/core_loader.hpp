#pragma once

#include <functional>
#include <optional>
#include <type_traits>
#include <utility>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/detail/timed_loader.hpp>

namespace pinfeed::detail {

/// A DataLoader in a trial.
class CoreLoader final : public TimedLoader {
 public:
  template <class Data>
  CoreLoader(Data data, const LoaderOptions& options, std::function<void(const Batch&)> step)
      : loader_(std::make_unique<DataLoader>(std::move(data), options)),
        step_(std::move(step)),
        is_stream_(std::is_same_v<Data, StreamDataset>) {}

  void start_epoch(std::int64_t number) override { epoch_ = loader_->epoch(number); }
  bool next() override {
    batch_.reset();
    if (epoch_) batch_ = epoch_->next();
    return batch_.has_value();
  }
  bool has_step() const override { return static_cast<bool>(step_); }
  void step() override {
    if (step_ && batch_) step_(*batch_);
  }
  std::size_t samples_in_hand() const override { return batch_ ? batch_->size() : 0; }
  void close() override {
    epoch_.reset();
    loader_.reset();
  }

  LoaderOptions options() const override { return loader_->options(); }
  LoaderStats stats() const override { return loader_->stats(); }
  std::size_t batches_in_epoch() override { return is_stream_ ? 0 : loader_->size(); }
  std::size_t lookahead() const override {
    const LoaderOptions& options = loader_->options();
    const auto workers = static_cast<std::size_t>(options.num_workers.value_or(0));
    if (workers == 0) return 0;
    return 2 * options.prefetch_batches + (is_stream_ ? 2 * workers : workers / options.batch_size);
  }
  bool has_one_worker_a_batch() const override { return is_stream_; }

 private:
  std::unique_ptr<DataLoader> loader_;
  std::function<void(const Batch&)> step_;
  bool is_stream_;
  std::optional<Epoch> epoch_;
  std::optional<Batch> batch_;
};

}  // namespace pinfeed::detail
