#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <pinfeed/device.hpp>
#include <pinfeed/gpu_process.hpp>

struct CUevent_st;

namespace pinfeed::detail {

using EventHandle = ::CUevent_st*;

/// One page of physical device memory. Zero is no page.
using PageHandle = std::uint64_t;

struct MemoryInfo {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
};

/// All that pinfeed asks of one GPU, real or simulated. Thread-safe. A call may come from any
/// thread, and leaves that thread's current device as it was. Failures throw CudaError.
class Driver {
 public:
  virtual ~Driver() = default;

  /// For threads of ours: makes this GPU current and the stream capture mode relaxed.
  virtual void adopt_thread() = 0;

  /// Non-blocking. A lower `priority` runs first; it is clamped to the device's range.
  virtual Stream create_stream(int priority) = 0;
  virtual void destroy_stream(Stream stream) noexcept = 0;
  virtual void synchronize(Stream stream) = 0;
  /// Waits for every stream. CUDA does not allow it while any of them is being captured.
  virtual void synchronize_device() = 0;
  /// Names the graph capture that would be joined or broken by work on `stream`, if there is one.
  virtual std::optional<std::uint64_t> capture_id(Stream stream) = 0;

  /// Waiting for a `timed` event sleeps rather than spins, and it works with elapsed_seconds.
  virtual EventHandle create_event(bool timed) = 0;
  virtual void destroy_event(EventHandle event) noexcept = 0;
  virtual void record(EventHandle event, Stream stream) = 0;
  virtual bool is_done(EventHandle event) = 0;
  virtual void synchronize(EventHandle event) = 0;
  virtual double elapsed_seconds(EventHandle start, EventHandle end) = 0;
  /// Later work on `stream` waits for the event's latest record. The host does not wait.
  virtual void wait(Stream stream, EventHandle event) = 0;

  virtual void copy_to_device(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void copy_to_host(void* to, const void* from, std::size_t bytes, Stream stream) = 0;
  virtual void fill_zero(void* to, std::size_t bytes, Stream stream) = 0;

  virtual MemoryInfo memory_info() = 0;
  /// Who holds this GPU's memory, as far as that can be told.
  virtual std::vector<GpuProcess> processes() = 0;

  /// Null when the device is full.
  virtual void* allocate(std::size_t bytes) = 0;
  /// No fence: the caller has waited for all work on the memory.
  virtual void deallocate(void* memory) noexcept = 0;

  /// A power of two, or 0 on a device without virtual memory.
  virtual std::size_t page_bytes() const noexcept = 0;
  /// Aligned to a page. Null when no addresses are left.
  virtual void* reserve_addresses(std::size_t bytes) = 0;
  virtual void release_addresses(void* start, std::size_t bytes) noexcept = 0;
  /// Zero when the device is full.
  virtual PageHandle create_page() = 0;
  virtual void destroy_page(PageHandle page) noexcept = 0;
  /// Maps all of `pages` in a row or none. False when there is no room for the page tables.
  virtual bool map_pages(void* start, std::span<const PageHandle> pages) = 0;
  virtual void unmap_pages(void* start, std::size_t count) noexcept = 0;

  /// Lets GPU `peer` reach this one's memory, except for pages that are mapped already.
  virtual void allow_peer(int peer) = 0;
  /// Opens pages that are mapped already to the allowed peers.
  virtual void share_pages(void* start, std::size_t count) = 0;

  /// Host memory that is pinned for every GPU. Null when there is no more.
  virtual void* allocate_pinned(std::size_t bytes) = 0;
  virtual void deallocate_pinned(void* memory) noexcept = 0;
  virtual void register_host(std::span<std::byte> memory) = 0;
  virtual void unregister_host(void* start) noexcept = 0;

  /// True where device memory is plain host memory and kernels cannot be launched.
  virtual bool is_simulated() const noexcept = 0;
};

}  // namespace pinfeed::detail
