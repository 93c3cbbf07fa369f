#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/detail/owner_process.hpp>

namespace pinfeed::detail {

class Engine;

/// What is behind a DataLoader. A subclass knows which batches make an epoch, and where it is.
class Loader {
 public:
  virtual ~Loader();

  /// Returns the number that tells this pass from the others.
  std::uint64_t begin(std::int64_t epoch);
  std::optional<Batch> next(std::uint64_t pass);
  void load_state(std::string_view text);

  virtual std::int64_t current_epoch() const noexcept = 0;
  virtual std::size_t batch_count() = 0;
  virtual std::string state() const = 0;
  virtual LoaderStats stats() const;
  void set_stream(Stream stream) noexcept;
  std::vector<int> worker_pids() const;

  const LoaderOptions& options() const noexcept { return options_; }
  const Schema& schema() const noexcept { return schema_; }
  Device device() const noexcept { return device_; }

 protected:
  explicit Loader(LoaderOptions options);

  static void check_epoch(std::int64_t epoch);

  /// Ends the running pass, and returns the number of the one that `start` starts.
  std::uint64_t begin_pass(const std::function<void()>& start);
  virtual bool is_in_mid_epoch() const = 0;
  /// With `resumes`, `epoch` is the loaded state's, and goes on from its place.
  virtual void begin_epoch(std::int64_t epoch, bool resumes) = 0;
  /// Nothing at the epoch's end. After an exception, the next call is for the same batch.
  virtual std::optional<Batch> next_batch() = 0;
  /// Changes nothing if it throws.
  virtual void restore(std::string_view text) = 0;

  /// The oldest request's batch. If that fails, no request is left.
  Batch take();
  static void mark_padding(Batch& batch, std::size_t rows) { batch.padding_rows_ = rows; }
  bool can_offload(const std::vector<DeviceStage>& stages) const;
  void count_offloaded(const Batch& batch);

  /// Tells data sets apart by their fields' names, where nothing better is known.
  std::uint64_t schema_fingerprint() const;
  void note_seed_of_state(std::uint64_t seed);

  LoaderOptions options_;
  Device device_;
  Schema schema_;
  /// A subclass sets it, last.
  std::unique_ptr<Engine> engine_;

 private:
  void check_process() const;
  /// Throws, once, if `epoch` was resumed in its middle, and that pass was left after some batches.
  void refuse_after_peek(std::int64_t epoch);

  OwnerProcess owner_;
  std::uint64_t pass_ = 0;
  bool pass_ended_ = false;
  bool state_is_loaded_ = false;
  /// The epoch that the running pass has resumed in its middle.
  std::optional<std::int64_t> resumed_epoch_;
  bool pass_has_delivered_ = false;
};

/// The loader of an indexed data set, which can go to any batch without reading the earlier ones.
class SeekableLoader : public Loader {
 public:
  /// Starts a pass over `indices`, in place of the sampler's order. They get the random numbers of
  /// epoch `key`, from its batch `first_batch` on. state() does not describe such a pass.
  virtual std::uint64_t begin_order(std::vector<std::size_t> indices, std::int64_t key,
                                    std::size_t first_batch) = 0;
  /// The state after so many batches of a whole epoch. After the last, it is in the next epoch.
  virtual std::string state_at(std::int64_t epoch, std::size_t batches) = 0;
  void seek(std::int64_t epoch, std::size_t batches) { load_state(state_at(epoch, batches)); }

 protected:
  using Loader::Loader;
};

/// The order that a loader with this seed has in that epoch.
std::vector<std::size_t> order_of(Sampler& sampler, std::size_t dataset_size,
                                  std::size_t batch_size, std::uint64_t seed, std::int64_t epoch);

/// The samples in each batch that a loader with these options, and a sampler, has in that epoch.
std::vector<std::vector<std::int64_t>> batches_of(const LoaderOptions& options,
                                                  std::size_t dataset_size, std::int64_t epoch);

std::shared_ptr<SeekableLoader> make_indexed_loader(AnyDataset dataset,
                                                    const LoaderOptions& options);
std::shared_ptr<Loader> make_stream_loader(StreamDataset stream, const LoaderOptions& options);

}  // namespace pinfeed::detail
