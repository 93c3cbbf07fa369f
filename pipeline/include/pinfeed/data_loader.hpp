#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/batch.hpp>
#include <pinfeed/dataset.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/stats.hpp>
#include <pinfeed/stream_dataset.hpp>

namespace pinfeed {

namespace detail {
class Loader;

template <class T>
concept PointsToDataset = !std::convertible_to<T, AnyDataset> && requires(T & pointer) {
  requires Dataset<std::remove_cvref_t<decltype(*pointer)>>;
};
template <class T>
concept BareReader =
    !std::convertible_to<T, AnyDataset> && !std::convertible_to<T, StreamDataset> &&
    (
        requires(T & reader, Sample& out) { reader.next(out); } ||
        requires(T & reader, Sample& out) { reader->next(out); });
}  // namespace detail

/// One pass over the data. Use it in a range-for, or call next(). It ends when its loader starts
/// another epoch, and using it after that throws Error.
class Epoch {
 public:
  /// It fetches a batch only when it is looked at, so state() never counts one that was not.
  class Iterator {
   public:
    using value_type = Batch;
    using difference_type = std::ptrdiff_t;

    const Batch& operator*() const { return epoch_->current(); }
    const Batch* operator->() const { return &epoch_->current(); }
    Iterator& operator++();
    void operator++(int) { ++*this; }
    /// Only the batch after the last is empty.
    bool operator==(std::default_sentinel_t /*end*/) const { return epoch_->current().size() == 0; }

   private:
    friend class Epoch;
    Epoch* epoch_ = nullptr;
  };

  /// Continues after the last batch that was looked at.
  Iterator begin();
  std::default_sentinel_t end() const noexcept { return {}; }

  /// The next batch, or nothing at the end. After an exception the same batch is tried again.
  std::optional<Batch> next();

 private:
  friend class DataLoader;
  Epoch(std::shared_ptr<detail::Loader> loader, std::uint64_t pass);
  const Batch& current();

  std::shared_ptr<detail::Loader> loader_;
  std::uint64_t pass_;
  std::optional<Batch> current_;
};

/// Turns a data set into batches on a device. Use it from one thread at a time.
class DataLoader {
 public:
  /// Starts the workers and reserves the ring. Throws Error for bad options or an empty data set.
  explicit DataLoader(AnyDataset dataset, const LoaderOptions& options = {});
  explicit DataLoader(StreamDataset stream, const LoaderOptions& options = {});
  /// Does not compile: it says what to pass in place of a pointer or a stream's reader.
  template <class T>
  requires(detail::PointsToDataset<T> ||
           detail::BareReader<T>) explicit DataLoader(const T& /*mistake*/,
                                                      const LoaderOptions& /*options*/ = {}) {
    static_assert(!detail::PointsToDataset<T>, "pass the data set itself, and not a pointer to it");
    static_assert(!detail::BareReader<T>, "pass a pf::StreamDataset whose open returns the reader");
  }
  DataLoader(DataLoader&&) noexcept = default;
  DataLoader& operator=(DataLoader&&) noexcept = default;
  ~DataLoader() = default;

  /// Starts epoch `number` from its beginning. The first call after load_state() resumes from the
  /// saved position instead, and throws Error for an epoch that would drop or repeat samples. It
  /// also throws, once, if the resumed epoch is started again after some of its batches were taken.
  Epoch epoch(std::int64_t number);
  /// The epoch that the next batch belongs to. Start your loop here after load_state().
  std::int64_t current_epoch() const noexcept;

  /// The number of batches that this rank gets in an epoch. Throws Error for a stream.
  std::size_t size() const;
  /// The fields of a batch, the loader's own included.
  const Schema& schema() const noexcept;
  Device device() const noexcept;
  /// The options, with rank, world size, device, pinning and the most workers filled in.
  const LoaderOptions& options() const noexcept;

  /// Names the stream on which the following batches are used.
  void set_stream(Stream stream) noexcept;

  /// The position after the last batch that was delivered, as a short versioned JSON text.
  std::string state() const;
  /// Resumes from a state(), and uses the seed that it was saved with. Throws Error if the state is
  /// from another data set or sampler.
  void load_state(std::string_view state);

  /// What the loader has done since it was constructed.
  LoaderStats stats() const;
  /// Empty unless the workers are processes. It waits for a worker that is being started or
  /// replaced, and leaves out one that has ended for good, so every entry is a real pid.
  std::vector<int> worker_pids() const;

 private:
  std::shared_ptr<detail::Loader> loader_;
};

}  // namespace pinfeed
