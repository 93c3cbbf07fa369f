#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <unordered_map>

#include <pinfeed/detail/driver.hpp>

namespace pinfeed::detail {

/// The device memory of a simulated GPU. Not thread-safe. It aborts at a release of what is not
/// held, since Driver's release functions cannot throw.
class SimulatedMemory {
 public:
  static constexpr std::size_t kPageBytes = std::size_t{2} << 20;

  SimulatedMemory(std::size_t capacity_bytes, bool backed)
      : capacity_bytes_(capacity_bytes), backed_(backed) {}
  SimulatedMemory(const SimulatedMemory&) = delete;
  SimulatedMemory& operator=(const SimulatedMemory&) = delete;
  ~SimulatedMemory();

  void* allocate(std::size_t bytes);
  void deallocate(void* memory) noexcept;
  void* reserve(std::size_t bytes);
  void release(void* start) noexcept;
  PageHandle create_page();
  void destroy_page(PageHandle page) noexcept;
  void map(void* start, std::span<const PageHandle> pages);
  void unmap(void* start, std::size_t count) noexcept;
  void share(void* start, std::size_t count);
  void give_away(std::size_t bytes) { foreign_bytes_ += bytes; }

  bool is_mapped(const void* start, std::size_t bytes) const;
  MemoryInfo info() const;
  std::size_t used_bytes() const { return used_bytes_; }
  std::size_t range_count() const { return ranges_.size(); }
  std::size_t shared_page_count() const;

 private:
  struct Range {
    std::size_t bytes;
    /// The host mapping, which starts a little earlier for the sake of alignment.
    void* mapping;
    bool is_allocation = false;
  };
  struct Mapping {
    PageHandle page;
    bool shared = false;
  };

  const Range* range_holding(const void* start, std::size_t bytes) const;

  std::size_t capacity_bytes_;
  bool backed_;
  std::size_t used_bytes_ = 0;
  std::size_t foreign_bytes_ = 0;
  std::uintptr_t next_address_ = std::uintptr_t{1} << 40;
  PageHandle last_page_ = 0;
  std::map<std::uintptr_t, Range> ranges_;
  std::unordered_map<PageHandle, bool> page_is_mapped_;
  std::unordered_map<std::uintptr_t, Mapping> mappings_;
};

}  // namespace pinfeed::detail
