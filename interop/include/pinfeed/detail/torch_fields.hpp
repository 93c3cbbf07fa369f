#pragma once

#include <dlfcn.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>

#include <pinfeed/detail/field_allocator.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {

/// Makes fields in the allocators of the PyTorch that this process has loaded. It calls libtorch's
/// stable C interface, so it needs neither PyTorch's headers nor the GIL.
class TorchFields final : public FieldAllocator {
 public:
  /// Owns an AtenTensorHandle.
  struct Block final : FieldBlock {
    void* data() const noexcept override { return address; }

    std::unique_ptr<void, std::int32_t (*)(void*)> handle{nullptr, nullptr};
    void* address = nullptr;
  };

  /// Never destroyed, since PyTorch keeps blocks for its streams until the process ends.
  static std::shared_ptr<FieldAllocator> instance() {
    static auto* const only = new std::shared_ptr<FieldAllocator>(new TorchFields);
    return *only;
  }

  /// As take_block(). The caller must give the AtenTensorHandle to PyTorch.
  static void* take_handle(const Tensor& field) {
    const std::unique_ptr<FieldBlock> block = take_block(field);
    return block ? dynamic_cast<Block&>(*block).handle.release() : nullptr;
  }

  std::unique_ptr<FieldBlock> on_gpu(DType dtype, const Shape& shape, Device device,
                                     Stream stream) override {
    void* guard = nullptr;
    if (create_stream_guard_(stream, device.index(), &guard) != 0) {
      throw CudaError("PyTorch cannot use " + device.name() + ". See what pinfeed doctor says.");
    }
    const std::unique_ptr<void, Delete*> current_stream(guard, delete_stream_guard_);
    return make(empty_, dtype, shape, cuda_, device.index());
  }

  bool can_pin() const noexcept override { return empty_pinned_ != nullptr; }

  std::unique_ptr<FieldBlock> pinned(DType dtype, const Shape& shape) override {
    return make(empty_pinned_, dtype, shape, cpu_, -1);
  }

 private:
  using Constant = std::int32_t();
  using Delete = std::int32_t(void*);
  using Empty = std::int32_t(std::int64_t dimensions, const std::int64_t* sizes,
                             const std::int64_t* strides, std::int32_t dtype,
                             std::int32_t device_type, std::int32_t device_index, void** tensor);
  using DataOf = std::int32_t(void* tensor, void** data);
  using CreateStreamGuard = std::int32_t(void* stream, std::int32_t device_index, void** guard);

  TorchFields() {
    for (std::size_t dtype = 0; dtype < dtypes_.size(); ++dtype) {
      dtypes_[dtype] = find<Constant>("dtype_" + std::string(name_of(static_cast<DType>(dtype))))();
    }
  }

  template <class Function>
  Function* find(const std::string& name, bool is_needed = true) const {
    void* const found =
        library_ != nullptr ? dlsym(library_, ("aoti_torch_" + name).c_str()) : nullptr;
    if (found == nullptr && is_needed) {
      throw CudaError("this PyTorch cannot hold batches on a GPU, since it lacks aoti_torch_" +
                      name + ".\n  Install PyTorch 2.6 or later, built for CUDA.");
    }
    return reinterpret_cast<Function*>(found);
  }

  std::unique_ptr<FieldBlock> make(Empty* empty, DType dtype, const Shape& shape,
                                   std::int32_t device_type, std::int32_t device_index) const {
    Shape strides(shape.size(), 1);
    for (std::size_t axis = shape.size(); axis > 1; --axis) {
      strides[axis - 2] = strides[axis - 1] * std::max<std::int64_t>(shape[axis - 1], 1);
    }
    auto block = std::make_unique<Block>();
    void* tensor = nullptr;
    if (empty(std::ssize(shape), shape.data(), strides.data(),
              dtypes_.at(static_cast<std::size_t>(dtype)), device_type, device_index,
              &tensor) != 0) {
      return nullptr;
    }
    block->handle = {tensor, delete_tensor_};
    data_of_(tensor, &block->address);
    return block;
  }

  /// A look-up here also searches libtorch_cpu.so, which it depends on.
  void* library_ = dlopen("libtorch_cuda.so", RTLD_LAZY | RTLD_NOLOAD);
  CreateStreamGuard* create_stream_guard_ = find<CreateStreamGuard>("create_cuda_stream_guard");
  Delete* delete_stream_guard_ = find<Delete>("delete_cuda_stream_guard");
  Empty* empty_ = find<Empty>("empty_strided");
  /// Older versions of PyTorch lack it.
  Empty* empty_pinned_ = find<Empty>("empty_strided_pinned", false);
  DataOf* data_of_ = find<DataOf>("get_data_ptr");
  Delete* delete_tensor_ = find<Delete>("delete_tensor_object");
  std::int32_t cpu_ = find<Constant>("device_type_cpu")();
  std::int32_t cuda_ = find<Constant>("device_type_cuda")();
  /// By DType.
  std::array<std::int32_t, static_cast<std::size_t>(DType::complex128) + 1> dtypes_{};
};

}  // namespace pinfeed::detail
