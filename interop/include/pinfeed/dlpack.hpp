#pragma once

#include <dlpack/dlpack.h>

#include <cstdint>
#include <memory>
#include <utility>

#include <pinfeed/tensor.hpp>

namespace pinfeed {
namespace detail {

inline DLDataType dlpack_dtype(DType dtype) noexcept {
  const auto with_code = [dtype](int code) {
    return DLDataType{static_cast<std::uint8_t>(code),
                      static_cast<std::uint8_t>(8 * size_of(dtype)), 1};
  };
  switch (dtype) {
    case DType::boolean:
      return with_code(6);  // kDLBool, which headers before 0.8 lack
    case DType::uint8:
    case DType::uint16:
    case DType::uint32:
    case DType::uint64:
      return with_code(kDLUInt);
    case DType::int8:
    case DType::int16:
    case DType::int32:
    case DType::int64:
      return with_code(kDLInt);
    case DType::bfloat16:
      return with_code(kDLBfloat);
    case DType::complex64:
    case DType::complex128:
      return with_code(kDLComplex);
    case DType::float16:
    case DType::float32:
    case DType::float64:
      break;
  }
  return with_code(kDLFloat);
}

class DLPackExport {
 public:
  explicit DLPackExport(Tensor tensor)
      : tensor_(std::move(tensor)), shape_(tensor_.shape()), strides_(shape_.size(), 1) {
    for (std::size_t axis = shape_.size(); axis > 1; --axis) {
      strides_[axis - 2] = strides_[axis - 1] * shape_[axis - 1];
    }
    const Device device = tensor_.device();
    DLTensor& view = managed_.dl_tensor;
    view.data = tensor_.raw_data();
    // Pinned memory counts as the CPU's, since most consumers refuse kDLCUDAHost.
    view.device = device.is_cuda() ? DLDevice{kDLCUDA, device.index()} : DLDevice{kDLCPU, 0};
    view.ndim = static_cast<int>(shape_.size());
    view.dtype = dlpack_dtype(tensor_.dtype());
    view.shape = shape_.data();
    view.strides = strides_.data();
    managed_.manager_ctx = this;
    managed_.deleter = [](DLManagedTensor* self) {
      delete static_cast<DLPackExport*>(self->manager_ctx);
    };
  }
  DLPackExport(const DLPackExport&) = delete;
  DLPackExport& operator=(const DLPackExport&) = delete;

  DLManagedTensor* managed() noexcept { return &managed_; }

 private:
  Tensor tensor_;
  Shape shape_;
  Shape strides_;
  // NOLINTNEXTLINE(bugprone-invalid-enum-default-initialization): the constructor fills it in
  DLManagedTensor managed_{};
};

}  // namespace detail

/// Shares the tensor's memory until the result's deleter is called, on any thread. To use it on a
/// stream that is not the loader's, call Tensor::record_stream first.
[[nodiscard]] inline DLManagedTensor* to_dlpack(Tensor tensor) {
  return std::make_unique<detail::DLPackExport>(std::move(tensor)).release()->managed();
}

}  // namespace pinfeed
