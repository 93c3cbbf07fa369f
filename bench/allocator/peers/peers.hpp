#pragma once

#include <cstddef>
#include <string>
#include <vector>

namespace pinfeed::bench_allocator {

/// An allocator on cuda:0 and its default stream. All are called through the same indirection.
struct Contender {
  std::string name;
  void* (*allocate)(std::size_t bytes);
  void (*deallocate)(void* memory);
  /// Releases the cache and forgets the peak.
  void (*reset)();
  /// Null where the allocator does not tell.
  std::size_t (*peak_reserved_bytes)() = nullptr;
  std::size_t (*driver_calls)() = nullptr;
};

/// cudaMallocAsync and cudaMalloc, or none without CUDA.
std::vector<Contender> cuda_contenders();

}  // namespace pinfeed::bench_allocator
