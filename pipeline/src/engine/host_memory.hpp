#pragma once

#include <cstddef>
#include <memory>

#include "batch/storage.hpp"

namespace pinfeed::detail {

class Gpu;

/// Host memory for what does not stay in the ring: gathered fields, and batches that are kept.
/// Large blocks are pooled, since fresh pages cost more than the copy into them. Thread-safe.
class HostMemory {
 public:
  /// Pins for `gpu`, unless that is null. The caller keeps a block until copies from it are done.
  explicit HostMemory(std::shared_ptr<Gpu> gpu);

  /// Not initialised, and aligned to 256 bytes.
  Memory allocate(std::size_t size_bytes);

 private:
  class Cache;

  std::shared_ptr<Gpu> gpu_;
  std::shared_ptr<Cache> cache_;
};

}  // namespace pinfeed::detail
