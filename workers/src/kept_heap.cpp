#include <pinfeed/detail/kept_heap.hpp>

#include <malloc.h>
#include <unistd.h>

#include <algorithm>

namespace pinfeed::detail {
namespace {

/// The most that glibc keeps by itself. It leaves room to decode a photo for a tiny batch.
constexpr std::size_t kLeastKeptBytes = std::size_t{64} << 20;
constexpr std::size_t kMostKeptBytes = std::size_t{512} << 20;
/// The samples, the collated batch, and as much again for what a transform makes on the way.
constexpr std::size_t kKeptBatches = 4;
/// The batch after a trim faults its memory in again.
constexpr std::chrono::seconds kBetweenTrims{10};

std::uintptr_t heap_end() { return reinterpret_cast<std::uintptr_t>(sbrk(0)); }

}  // namespace

KeptHeap::KeptHeap() noexcept : first_heap_end_(heap_end()) {
  mallopt(M_MMAP_MAX, 0);
  fit(0);
}

void KeptHeap::fit(std::size_t batch_bytes) noexcept {
  // It falls slowly, since batches may differ in size.
  const std::size_t wanted = std::max(kKeptBatches * batch_bytes, kept_bytes_ - kept_bytes_ / 16);
  if (const std::size_t bytes = std::clamp(wanted, kLeastKeptBytes, kMostKeptBytes);
      bytes != kept_bytes_) {
    kept_bytes_ = bytes;
    mallopt(M_TRIM_THRESHOLD, static_cast<int>(bytes));
  }
  // free() returns only the heap's top, so one small block would keep a huge one below it for good.
  if (heap_end() <= first_heap_end_ + kept_bytes_) return;
  if (const auto now = std::chrono::steady_clock::now(); now >= next_trim_) {
    malloc_trim(kept_bytes_);
    next_trim_ = now + kBetweenTrims;
  }
}

}  // namespace pinfeed::detail
