#pragma once

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/Context.h>
#include <ATen/Parallel.h>
#include <torch/data/example.h>
#include <torch/types.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <mutex>
#include <optional>
#include <sstream>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include <pinfeed/data_loader.hpp>

/// \cond
// From libtorch's stable C interface. Weak, since a libtorch for the CPU lacks it; this way the
// header needs none of CUDA's.
extern "C" __attribute__((weak)) std::int32_t aoti_torch_get_current_cuda_stream(
    std::int32_t device_index, void** stream);
/// \endcond

namespace pinfeed {
namespace detail {

/// By DType.
inline constexpr std::array kTorchDTypes{
    at::kBool,     at::kByte,  at::kChar,   at::kUInt16,       at::kShort,
    at::kUInt32,   at::kInt,   at::kUInt64, at::kLong,         at::kHalf,
    at::kBFloat16, at::kFloat, at::kDouble, at::kComplexFloat, at::kComplexDouble};

inline at::ScalarType torch_dtype(DType dtype) {
  return kTorchDTypes.at(static_cast<std::size_t>(dtype));
}

inline DType dtype_from_torch(at::ScalarType type) {
  const auto* const found = std::find(kTorchDTypes.begin(), kTorchDTypes.end(), type);
  if (found == kTorchDTypes.end()) {
    throw Error(std::string("a field cannot hold torch's ") + c10::toString(type) +
                ". Convert it in the data set.");
  }
  return static_cast<DType>(found - kTorchDTypes.begin());
}

/// Ties `field` to PyTorch's current stream on its GPU.
inline bool record_torch_stream(const Tensor& field) {
  void* stream = nullptr;
  if (&aoti_torch_get_current_cuda_stream == nullptr ||
      aoti_torch_get_current_cuda_stream(field.device().index(), &stream) != 0) {
    return false;
  }
  field.record_stream(static_cast<Stream>(stream));
  return true;
}

inline std::vector<at::Tensor> tensors_of(const at::Tensor& example) { return {example}; }
inline std::vector<at::Tensor> tensors_of(const torch::data::TensorExample& example) {
  return {example.data};
}
inline std::vector<at::Tensor> tensors_of(const torch::data::Example<>& example) {
  return {example.data, example.target};
}

template <class Example>
std::vector<at::Tensor> only_row_of(const std::vector<Example>& batch) {
  return tensors_of(batch.at(0));
}

/// For a data set that ends in Stack<>.
template <class Example>
std::vector<at::Tensor> only_row_of(const Example& stacked) {
  std::vector<at::Tensor> tensors = tensors_of(stacked);
  for (at::Tensor& tensor : tensors) tensor = tensor[0];
  return tensors;
}

/// Seeds torch's CPU generator, and later puts it back as it was.
class BorrowedTorchGenerator {
 public:
  explicit BorrowedTorchGenerator(std::uint64_t seed) {
    const std::lock_guard lock(generator_.mutex());
    saved_ = generator_.get_state();
    generator_.set_current_seed(seed);
  }
  BorrowedTorchGenerator(const BorrowedTorchGenerator&) = delete;
  BorrowedTorchGenerator& operator=(const BorrowedTorchGenerator&) = delete;
  ~BorrowedTorchGenerator() {
    const std::lock_guard lock(generator_.mutex());
    generator_.set_state(saved_);
  }

 private:
  at::Generator generator_ = at::detail::getDefaultCPUGenerator();
  at::Tensor saved_;
};

template <class Source>
class TorchDataset {
 public:
  explicit TorchDataset(Source source) : source_(std::move(source)) {
    size_ = source_.size().value_or(0);
    if (size_ == 0) {
      throw Error(
          "the torch data set has no size(), or is empty. A loader needs 1 sample or more.");
    }
    const BorrowedTorchGenerator generator(0);
    for (const at::Tensor& tensor : read(0)) {
      schema_.push_back({schema_.empty() ? "data" : "target",
                         dtype_from_torch(tensor.scalar_type()), tensor.sizes().vec()});
    }
  }

  std::size_t size() const noexcept { return size_; }
  Schema schema() const { return schema_; }

  void prepare(const LoaderInfo& /*loader*/) {
    loader_process_ = getpid();
    loader_thread_ = std::this_thread::get_id();
  }

  void init_worker(const WorkerInfo& /*worker*/) {
    // OpenMP's threads do not survive a fork, and waiting for them would hang.
    if (getpid() != loader_process_) at::set_num_threads(1);
    is_thread_worker_ = getpid() == loader_process_ && std::this_thread::get_id() != loader_thread_;
  }

  void get(std::size_t index, Sample& out) const {
    // Thread workers would race for the one generator, so it is left alone there.
    std::optional<BorrowedTorchGenerator> generator;
    if (!is_thread_worker_) generator.emplace(out.rng()());
    const std::vector<at::Tensor> tensors = read(index);
    for (std::size_t i = 0; i < schema_.size(); ++i) write(tensors[i], schema_[i], out);
  }

 private:
  std::vector<at::Tensor> read(std::size_t index) const {
    return only_row_of(source_.get_batch(c10::ArrayRef<std::size_t>(index)));
  }

  static void write(const at::Tensor& tensor, const Field& field, Sample& out) {
    const at::ScalarType type = torch_dtype(field.dtype);
    if (tensor.scalar_type() != type || tensor.sizes() != at::IntArrayRef(field.shape)) {
      std::ostringstream text;
      text << "its " << field.name << " is " << tensor.scalar_type() << tensor.sizes()
           << ", but that of sample 0 is " << type << at::IntArrayRef(field.shape)
           << ".\n  Resize or pad in the data set.";
      throw SampleError(text.str());
    }
    if (tensor.numel() == 0) return;
    torch::from_blob(out.bytes(field.name).data(), field.shape, type).copy_(tensor.detach());
  }

  /// torch's get() is not const.
  mutable Source source_;
  std::size_t size_ = 0;
  Schema schema_;
  pid_t loader_process_ = getpid();
  std::thread::id loader_thread_;
  bool is_thread_worker_ = false;
};

}  // namespace detail

/// The field as a torch::Tensor, which is ready for work on PyTorch's current stream.
///
/// A GPU field or a pinned one is copied into PyTorch's memory, since PyTorch guards no other
/// against reuse while a second stream reads it. Any other field shares its memory, and keeps it
/// alive.
inline torch::Tensor to_torch(const Tensor& field) {
  const Device device = field.device();
  if (device.is_cuda() && !detail::record_torch_stream(field)) {
    throw Error("the field \"" + field.name() + "\" is on " + device.name() +
                ", but this libtorch cannot use a GPU.\n  Link one with CUDA, or use a loader "
                "with the device \"cpu\".");
  }
  const at::Device where = device.is_cuda()
                               ? at::Device(at::kCUDA, static_cast<at::DeviceIndex>(device.index()))
                               : at::Device(at::kCPU);
  const auto options = at::TensorOptions(detail::torch_dtype(field.dtype())).device(where);
  if (field.element_count() == 0) return torch::empty(field.shape(), options);
  torch::Tensor shared = torch::from_blob(
      field.raw_data(), field.shape(), [kept = field](void* /*data*/) {}, options);
  const bool pins = field.is_pinned() && at::hasCUDA();
  if (!device.is_cuda() && !pins) return shared;
  return torch::empty(field.shape(), options.pinned_memory(pins)).copy_(shared);
}

/// Makes a Dataset of a torch::data::Dataset, with or without map(). Its examples' tensors become
/// the fields "data" and "target", with the first example's dtypes and shapes.
///
/// Samples are read one at a time, so a transform that mixes a batch belongs in your loop. Torch's
/// CPU generator is seeded for each sample, so the results do not depend on the number of workers,
/// except with thread workers.
template <class Source>
AnyDataset from_torch(Source dataset) {
  return detail::TorchDataset<Source>(std::move(dataset));
}

}  // namespace pinfeed
