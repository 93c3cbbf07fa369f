#include <pinfeed/allocator.hpp>

#include <pinfeed/detail/gpu.hpp>

#include "platform.hpp"

namespace pinfeed {

MemoryStats memory_stats(Device device) {
  const auto gpu = detail::gpu_if_used(device);
  return gpu ? gpu->allocator().stats() : MemoryStats{};
}

MemoryStats pinned_memory_stats(Device device) {
  const auto gpu = detail::gpu_if_used(device);
  return gpu ? gpu->pinned_pool().stats() : MemoryStats{};
}

std::size_t memory_allocated(Device device) {
  return memory_stats(device).allocated_bytes.all.current;
}
std::size_t max_memory_allocated(Device device) {
  return memory_stats(device).allocated_bytes.all.peak;
}
std::size_t memory_reserved(Device device) {
  return memory_stats(device).reserved_bytes.all.current;
}
std::size_t max_memory_reserved(Device device) {
  return memory_stats(device).reserved_bytes.all.peak;
}

std::string memory_summary(Device device) {
  return memory_summary(memory_stats(device), "Memory of " + device.name());
}

void reset_peak_stats(Device device) {
  if (const auto gpu = detail::gpu_if_used(device)) {
    gpu->allocator().reset_peak_stats();
    gpu->pinned_pool().reset_peak_stats();
  }
}

void reset_accumulated_stats(Device device) {
  if (const auto gpu = detail::gpu_if_used(device)) {
    gpu->allocator().reset_accumulated_stats();
    gpu->pinned_pool().reset_accumulated_stats();
  }
}

void empty_cache(Device device) {
  if (const auto gpu = detail::gpu_if_used(device)) gpu->allocator().empty_cache();
}

void trim_pinned_memory(Device device, std::size_t keep_bytes) {
  if (const auto gpu = detail::gpu_if_used(device)) gpu->pinned_pool().trim(keep_bytes);
}

void retire_stream(Device device, Stream stream) {
  if (const auto gpu = detail::gpu_if_used(device)) gpu->retire_stream(stream);
}

void enable_peer_access(Device owner, Device peer) {
  detail::require_gpu(peer);
  if (owner != peer) detail::gpu(owner)->allocator().allow_peer(peer);
}

std::shared_ptr<void> on_out_of_memory(Device device, OutOfMemoryHandler handler) {
  return detail::gpu(device)->allocator().add_handler(std::move(handler));
}

AllocatorSettings allocator_settings(Device device) {
  const auto gpu = detail::gpu_if_used(device);
  return gpu ? gpu->allocator().settings() : AllocatorSettings::from_environment(device);
}

void set_allocator_settings(const AllocatorSettings& settings, Device device) {
  detail::gpu(device)->configure(settings);
}

void set_per_process_memory_fraction(double fraction, Device device) {
  AllocatorSettings settings = detail::gpu(device)->allocator().settings();
  settings.per_process_memory_fraction = fraction;
  set_allocator_settings(settings, device);
}

MemorySnapshot memory_snapshot(Device device) {
  const auto gpu = detail::gpu_if_used(device);
  return gpu ? gpu->allocator().snapshot() : MemorySnapshot{.device = device};
}

void record_memory_history(Device device, std::size_t max_events) {
  detail::gpu(device)->allocator().record_history(max_events);
}

void mark_step(Device device) {
  if (const auto gpu = detail::gpu_if_used(device)) gpu->allocator().mark_step();
}

}  // namespace pinfeed
