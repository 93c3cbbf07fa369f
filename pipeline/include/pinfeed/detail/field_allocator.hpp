#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/tensor.hpp>

namespace pinfeed::detail {

/// One dense array in a framework's memory, which it frees. Any thread may destroy it.
class FieldBlock {
 public:
  virtual ~FieldBlock() = default;
  virtual void* data() const noexcept = 0;
};

/// A framework's allocator. A framework guards only its own memory against reuse while other
/// streams read it, so a field that is to be its tensor must lie there. Thread-safe.
class FieldAllocator {
 public:
  virtual ~FieldAllocator() = default;

  /// Ready for work on `stream`. Null if the GPU is full.
  virtual std::unique_ptr<FieldBlock> on_gpu(DType dtype, const Shape& shape, Device device,
                                             Stream stream) = 0;
  virtual bool can_pin() const noexcept = 0;
  /// Null if no more can be pinned.
  virtual std::unique_ptr<FieldBlock> pinned(DType dtype, const Shape& shape) = 0;

  /// The stream to allocate for. The framework caches freed blocks under it, so all loaders share
  /// it, and it lives as long as this allocator.
  Stream stream(const std::shared_ptr<Gpu>& gpu, int priority);

 private:
  std::mutex mutex_;
  std::map<std::pair<int, int>, OwnedStream> streams_;
};

/// Takes the block out of a delivered field that lies in one, and gives null otherwise. The taker
/// must tell the framework which stream uses the block, and keep `field` as long as the block.
std::unique_ptr<FieldBlock> take_block(const Tensor& field);

}  // namespace pinfeed::detail
