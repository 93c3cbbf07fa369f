#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>

namespace pinfeed::detail {

/// By default malloc returns large samples and collated batches to the kernel, and faults the next
/// ones in again, which takes longer than to copy them. This makes it keep about what a batch
/// needs. It changes malloc for the whole process, so it is for worker processes alone.
class KeptHeap {
 public:
  KeptHeap() noexcept;

  /// After each batch.
  void fit(std::size_t batch_bytes) noexcept;

 private:
  std::size_t kept_bytes_ = 0;
  std::uintptr_t first_heap_end_;
  std::chrono::steady_clock::time_point next_trim_;
};

}  // namespace pinfeed::detail
