#pragma once

#include <cstddef>
#include <cstring>
#include <memory>
#include <span>

#include <pinfeed/batch.hpp>
#include <pinfeed/detail/field_allocator.hpp>
#include <pinfeed/device.hpp>

namespace pinfeed::detail {

/// What keeps a tensor's memory alive. This base is plain host memory.
class Storage {
 public:
  virtual ~Storage() = default;

  virtual Device device() const noexcept { return Device::cpu(); }
  virtual bool is_pinned() const noexcept { return false; }
  virtual void record_stream(Stream /*stream*/) {}
  virtual void copy_to_host(std::span<std::byte> to, const void* from) {
    std::memcpy(to.data(), from, to.size());
  }
};

/// Storage whose memory may be a FieldAllocator's.
struct BlockStorage : Storage {
  /// Null for our own memory, and after take_block().
  std::unique_ptr<FieldBlock> block;
};

struct Memory {
  std::byte* data = nullptr;
  std::shared_ptr<Storage> storage;
};

struct BatchAccess {
  static Storage& storage(const Tensor& field) { return *field.storage_; }
  static std::span<Tensor> fields(Batch& batch) { return batch.fields_; }

  static Batch make(std::vector<Tensor> fields, std::vector<std::int64_t> indices,
                    std::vector<std::size_t> skipped_rows) {
    Batch batch;
    batch.fields_ = std::move(fields);
    batch.indices_ = std::move(indices);
    batch.skipped_rows_ = std::move(skipped_rows);
    return batch;
  }
};

}  // namespace pinfeed::detail
