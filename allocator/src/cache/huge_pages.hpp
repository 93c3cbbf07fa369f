#pragma once

#include <sys/mman.h>

#include <cstddef>
#include <new>
#include <vector>

namespace pinfeed::detail {

inline constexpr std::size_t kHugePageBytes = std::size_t{2} << 20;

/// Host memory that is read at random. On small pages each read of a large array misses the TLB as
/// well as the caches, so such an array asks for transparent huge pages.
template <class T>
struct HugePageAllocator {
  using value_type = T;

  HugePageAllocator() = default;
  template <class U>
  explicit HugePageAllocator(const HugePageAllocator<U>& /*other*/) noexcept {}

  T* allocate(std::size_t count) {
    void* const memory = ::operator new(count * sizeof(T), alignment_for(count));
    if (is_huge(count)) madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, std::size_t count) noexcept {
    ::operator delete(memory, alignment_for(count));
  }
  bool operator==(const HugePageAllocator&) const = default;

 private:
  static bool is_huge(std::size_t count) noexcept { return count * sizeof(T) >= kHugePageBytes; }
  static std::align_val_t alignment_for(std::size_t count) noexcept {
    return std::align_val_t{is_huge(count) ? kHugePageBytes : alignof(T)};
  }
};

template <class T>
using HugePageVector = std::vector<T, HugePageAllocator<T>>;

}  // namespace pinfeed::detail
