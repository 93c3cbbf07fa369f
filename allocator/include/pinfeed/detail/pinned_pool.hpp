#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <pinfeed/detail/driver.hpp>
#include <pinfeed/memory_stats.hpp>
#include <pinfeed/pinned_buffer.hpp>

namespace pinfeed::detail {

/// Page-locked host memory: a cache of buffers, and memory that others own. Thread-safe. It lives
/// in a shared_ptr, which its buffers and tokens hold.
class PinnedPool : public std::enable_shared_from_this<PinnedPool> {
 public:
  explicit PinnedPool(std::shared_ptr<Driver> driver);
  ~PinnedPool();

  /// Pins `memory` until the token dies, which must be before it is unmapped and after its last
  /// copy is done. Throws CudaError if the driver refuses, or if it would pass the limit.
  std::shared_ptr<void> pin(std::span<std::byte> memory);

  /// Rounds up by under 2%, or to 4 KiB. Throws OutOfMemoryError.
  PinnedBuffer allocate(std::size_t bytes);

  /// `limit_bytes` (0 for none) bounds all pinned memory. Idle buffers beyond `cache_bytes` are
  /// released, oldest first, whenever a new one has to be made.
  void set_limits(std::size_t limit_bytes, std::size_t cache_bytes);
  /// Waits for pending copies, and releases idle buffers beyond `keep_bytes`.
  void trim(std::size_t keep_bytes = 0);
  /// `stream` has no work left and is about to be destroyed.
  void forget_stream(Stream stream) noexcept;

  MemoryStats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();

 private:
  friend class pinfeed::PinnedBuffer;
  void record_stream(void* memory, Stream stream);
  void release(void* memory) noexcept;

  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pinfeed::detail
