#pragma once

#include <cstddef>
#include <memory>

#include <pinfeed/detail/driver.hpp>
#include <pinfeed/memory_stats.hpp>

namespace pinfeed::detail {

/// One GPU's caching allocator. Thread-safe.
class CachingAllocator {
 public:
  CachingAllocator(std::shared_ptr<Driver> driver, Device device);
  ~CachingAllocator();

  void* allocate(std::size_t bytes, Stream stream);
  bool deallocate(void* memory) noexcept;
  void record_stream(const void* memory, Stream stream);
  void forget_stream(Stream stream) noexcept;
  void empty_cache();
  void mark_step();

  MemoryStats stats();
  void reset_peak_stats();
  void reset_accumulated_stats();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace pinfeed::detail
