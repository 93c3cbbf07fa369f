#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <pinfeed/byte_ranges.hpp>
#include <pinfeed/device_stage.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/remote_error.hpp>
#include <pinfeed/sample.hpp>
#include <pinfeed/schema.hpp>

namespace pinfeed {

namespace detail {
class LoaderMemory;
}

/// What a data set may adapt its schema and stages to.
struct LoaderInfo {
  Device device{};
  Decode decode = Decode::automatic;
  std::size_t batch_size = 1;
  /// Set by a wrapper whose stage computes with an image. Call it in prepare() with each image
  /// field as a batch would hold it. If it returns true, deliver that field as float32: the wrapper
  /// rounds it in the end.
  std::function<bool(const Field& image, bool channels_last)> wants_float32{};
  /// For pinfeed's own data sets, during prepare(). A wrapper passes it on.
  detail::LoaderMemory* memory = nullptr;
  /// Set by a wrapper that leaves samples out. A sample may then not show the data of others.
  bool is_subset = false;
};

/// Tells init_worker() which worker it runs in.
struct WorkerInfo {
  /// From 0. With num_workers = 0 the calling thread is worker 0 of 1.
  int id = 0;
  int count = 1;
};

/// The class that each label stands for.
using LabelNames = std::map<std::int64_t, std::string>;

/// A type whose samples are read by index. It may also have any of these members:
///
/// - `void prepare(const LoaderInfo&)` is called once on the loader's copy, before schema().
/// - `void init_worker(const WorkerInfo&)` is called once in each worker, on that worker's own
///   copy, and again in a replacement. Open connections here.
/// - `void get_batch(std::span<const std::size_t>, std::span<Sample>) const` replaces get(). It is
///   given one worker's rows, which may be fewer than a batch. After an error it is called again
///   for one row at a time.
/// - `void will_need(std::size_t) const` announces a sample while reads are slow. Start the read,
///   and do not wait for it. The loader measures reads by Sample::begin(Phase::read).
/// - `void locate(std::size_t, ByteRanges&) const` tells which bytes get() will read, so that the
///   loader can fetch them ahead. It runs on your thread. Forward it to a TarIndex or FileList.
/// - `bool is_remote() const` says whether any of those bytes are at a URL.
/// - `std::string describe(std::size_t) const` names a sample in error messages.
/// - `std::uint64_t fingerprint() const` lets the loader refuse another data set's resume state.
///   Without it, only the size and the field names are compared.
/// - `std::uint64_t content_fingerprint(std::size_t reads) const` does the same from the data
///   itself, in about that many short reads. It is called once a state is saved or loaded.
/// - `std::vector<DeviceStage> device_stages() const` gives the work to do on each whole batch.
/// - `LabelNames label_names() const` lets concatenate() notice labels that disagree.
///
/// An exception from get() reaches the caller as a SampleError, or unchanged if num_workers is 0.
template <class T>
concept Dataset = requires(const T& dataset, std::size_t index, Sample& out) {
  { dataset.size() } -> std::convertible_to<std::size_t>;
  { dataset.schema() } -> std::convertible_to<Schema>;
  dataset.get(index, out);
};

namespace detail {

/// The virtual form of a Dataset, optional members included.
class DatasetInterface {
 public:
  virtual ~DatasetInterface() = default;
  virtual std::unique_ptr<DatasetInterface> clone() const = 0;
  virtual std::size_t size() const = 0;
  virtual Schema schema() const = 0;
  virtual void get(std::size_t index, Sample& out) const = 0;
  virtual void prepare(const LoaderInfo& loader) = 0;
  virtual bool has_init_worker() const = 0;
  virtual void init_worker(const WorkerInfo& worker) = 0;
  virtual bool has_get_batch() const = 0;
  virtual void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const = 0;
  virtual void will_need(std::size_t index) const = 0;
  virtual void locate(std::size_t index, ByteRanges& ranges) const = 0;
  virtual bool is_remote() const = 0;
  virtual std::string describe(std::size_t index) const = 0;
  virtual std::uint64_t fingerprint() const = 0;
  virtual std::uint64_t content_fingerprint(std::size_t reads) const = 0;
  virtual std::vector<DeviceStage> device_stages() const = 0;
  virtual LabelNames label_names() const = 0;
};

template <class T>
concept HasInitWorker = requires(T& dataset, const WorkerInfo& worker) {
  dataset.init_worker(worker);
};

template <class T>
concept HasGetBatch = requires(const T& dataset, std::span<const std::size_t> indices,
                               std::span<Sample> out) {
  dataset.get_batch(indices, out);
};

/// Whether T has two or more of a Dataset's three members, in whatever form.
template <class T>
constexpr bool resembles_dataset() {
  constexpr bool kSize = (requires(T & dataset) { dataset.size(); });
  constexpr bool kSchema = (requires(T & dataset) { dataset.schema(); });
  constexpr bool kGet = (requires(T & dataset, Sample & out) { dataset.get(0, out); });
  constexpr bool kOtherGet = (requires { &T::get; });
  // A loader must not seem to be constructible from another.
  constexpr bool kIsLoader = (requires(T & loader) { loader.epoch(0); });
  return !kIsLoader && int{kSize} + int{kSchema} + int{kGet || kOtherGet} >= 2;
}

template <class T>
concept AlmostDataset = !Dataset<T> && resembles_dataset<T>();

/// Does not compile, and says which member is wrong.
template <AlmostDataset T>
void explain_almost_dataset() {
  constexpr bool kHasSize = requires(const T& dataset) {
    { dataset.size() } -> std::convertible_to<std::size_t>;
  };
  constexpr bool kHasSchema = requires(const T& dataset) {
    { dataset.schema() } -> std::convertible_to<Schema>;
  };
  static_assert(kHasSize, "a data set needs: std::size_t size() const");
  static_assert(!kHasSize || kHasSchema, "a data set needs: pf::Schema schema() const");
  static_assert(!kHasSize || !kHasSchema,
                "a data set needs: void get(std::size_t, pf::Sample&) const");
}

template <Dataset T>
class DatasetModel final : public DatasetInterface {
  // An optional member that cannot be called as the loader calls it must not go unnoticed.
  static_assert(
      requires(T & dataset, const LoaderInfo& loader) { dataset.prepare(loader); } ||
          !requires { &T::prepare; },
      "write it as: void prepare(const pf::LoaderInfo&)");
  static_assert(
      requires(const T& dataset, std::size_t index) { dataset.will_need(index); } ||
          !requires { &T::will_need; },
      "write it as: void will_need(std::size_t) const");
  static_assert(
      requires(const T& dataset, std::size_t index) { dataset.describe(index); } ||
          !requires { &T::describe; },
      "write it as: std::string describe(std::size_t) const");
  static_assert(
      requires(const T& dataset) { dataset.fingerprint(); } || !requires { &T::fingerprint; },
      "write it as: std::uint64_t fingerprint() const");
  static_assert(
      requires(const T& dataset) { dataset.device_stages(); } || !requires { &T::device_stages; },
      "write it as: std::vector<pf::DeviceStage> device_stages() const");
  static_assert(
      requires(const T& dataset, ByteRanges& ranges) { dataset.locate(0, ranges); } ||
          !requires(T & dataset, ByteRanges& ranges) { dataset.locate(0, ranges); },
      "write it as: void locate(std::size_t, pf::ByteRanges&) const");
  static_assert(
      requires(const T& dataset) { dataset.is_remote(); } ||
          !requires(T & dataset, ByteRanges& ranges) {
            dataset.locate(0, ranges);
            dataset.is_remote();
          },
      "write it as: bool is_remote() const");
  static_assert(
      HasInitWorker<T> || !requires { &T::init_worker; },
      "write it as: void init_worker(const pf::WorkerInfo&)");
  static_assert(
      HasGetBatch<T> || !requires { &T::get_batch; },
      "write it as: void get_batch(std::span<const std::size_t>, "
      "std::span<pf::Sample>) const");

 public:
  explicit DatasetModel(T dataset) : dataset_(std::move(dataset)) {}

  std::unique_ptr<DatasetInterface> clone() const override {
    if constexpr (std::is_copy_constructible_v<T>) {
      return std::make_unique<DatasetModel>(dataset_);
    } else {
      throw Error(
          "this data set cannot be copied, which subsets, tuning and init_worker in thread "
          "workers need.\n  Hold its move-only members in a std::shared_ptr.");
    }
  }
  std::size_t size() const override { return dataset_.size(); }
  Schema schema() const override { return dataset_.schema(); }
  void get(std::size_t index, Sample& out) const override { dataset_.get(index, out); }

  void prepare([[maybe_unused]] const LoaderInfo& loader) override {
    if constexpr (requires { dataset_.prepare(loader); }) dataset_.prepare(loader);
  }
  bool has_init_worker() const override {
    if constexpr (requires { dataset_.has_init_worker(); }) return dataset_.has_init_worker();
    return HasInitWorker<T>;
  }
  void init_worker([[maybe_unused]] const WorkerInfo& worker) override {
    if constexpr (HasInitWorker<T>) dataset_.init_worker(worker);
  }
  bool has_get_batch() const override {
    if constexpr (requires { dataset_.has_get_batch(); }) return dataset_.has_get_batch();
    return HasGetBatch<T>;
  }
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const override {
    if constexpr (HasGetBatch<T>) {
      dataset_.get_batch(indices, out);
    } else {
      for (std::size_t i = 0; i < indices.size(); ++i) dataset_.get(indices[i], out[i]);
    }
  }
  void will_need([[maybe_unused]] std::size_t index) const override {
    if constexpr (requires { dataset_.will_need(index); }) dataset_.will_need(index);
  }
  void locate([[maybe_unused]] std::size_t index,
              [[maybe_unused]] ByteRanges& ranges) const override {
    if constexpr (requires { dataset_.locate(index, ranges); }) dataset_.locate(index, ranges);
  }
  bool is_remote() const override {
    if constexpr (requires(ByteRanges & ranges) {
                    dataset_.locate(0, ranges);
                    dataset_.is_remote();
                  })
      return dataset_.is_remote();
    return false;
  }
  std::string describe([[maybe_unused]] std::size_t index) const override {
    if constexpr (requires { dataset_.describe(index); }) {
      return std::string(dataset_.describe(index));
    }
    return {};
  }
  std::uint64_t fingerprint() const override {
    if constexpr (requires { dataset_.fingerprint(); }) return dataset_.fingerprint();
    return 0;
  }
  std::uint64_t content_fingerprint([[maybe_unused]] std::size_t reads) const override {
    if constexpr (requires { dataset_.content_fingerprint(reads); }) {
      return dataset_.content_fingerprint(reads);
    }
    return 0;
  }
  std::vector<DeviceStage> device_stages() const override {
    if constexpr (requires { dataset_.device_stages(); }) return dataset_.device_stages();
    return {};
  }
  LabelNames label_names() const override {
    if constexpr (requires { LabelNames(dataset_.label_names()); }) return dataset_.label_names();
    return {};
  }

 private:
  T dataset_;
};

}  // namespace detail

/// Holds a Dataset of any type, by value, and has all the optional members. A wrapper that passes
/// has_init_worker() and has_get_batch() on costs no more than the data set inside it.
class AnyDataset {
 public:
  template <class T>
  requires(!std::same_as<T, AnyDataset> && Dataset<T>) AnyDataset(T dataset)
      : held_(std::make_unique<detail::DatasetModel<T>>(std::move(dataset))) {}
  /// Does not compile: it names the member that keeps T from being a Dataset.
  template <class T>
  requires(!std::same_as<T, AnyDataset> && detail::AlmostDataset<T>)
      AnyDataset(const T& /*dataset*/) {
    detail::explain_almost_dataset<T>();
  }

  AnyDataset(const AnyDataset& other) : held_(other.held_->clone()) {}
  AnyDataset(AnyDataset&&) noexcept = default;
  AnyDataset& operator=(AnyDataset other) noexcept {
    held_ = std::move(other.held_);
    return *this;
  }
  ~AnyDataset() = default;

  std::size_t size() const { return held_->size(); }
  Schema schema() const { return held_->schema(); }
  void get(std::size_t index, Sample& out) const { held_->get(index, out); }
  void prepare(const LoaderInfo& loader) { held_->prepare(loader); }
  bool has_init_worker() const { return held_->has_init_worker(); }
  void init_worker(const WorkerInfo& worker) { held_->init_worker(worker); }
  bool has_get_batch() const { return held_->has_get_batch(); }
  void get_batch(std::span<const std::size_t> indices, std::span<Sample> out) const {
    held_->get_batch(indices, out);
  }
  void will_need(std::size_t index) const { held_->will_need(index); }
  void locate(std::size_t index, ByteRanges& ranges) const { held_->locate(index, ranges); }
  bool is_remote() const { return held_->is_remote(); }
  std::string describe(std::size_t index) const { return held_->describe(index); }
  std::uint64_t fingerprint() const { return held_->fingerprint(); }
  std::uint64_t content_fingerprint(std::size_t reads) const {
    return held_->content_fingerprint(reads);
  }
  std::vector<DeviceStage> device_stages() const { return held_->device_stages(); }
  LabelNames label_names() const { return held_->label_names(); }

 private:
  std::unique_ptr<detail::DatasetInterface> held_;
};

}  // namespace pinfeed
