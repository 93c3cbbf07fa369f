#pragma once

#include <pinfeed/allocator_settings.hpp>
#include <pinfeed/device.hpp>
#include <pinfeed/device_buffer.hpp>
#include <pinfeed/graph_pool.hpp>
#include <pinfeed/memory_snapshot.hpp>
#include <pinfeed/memory_stats.hpp>
#include <pinfeed/memory_tag.hpp>
#include <pinfeed/out_of_memory_error.hpp>
#include <pinfeed/pinned_buffer.hpp>

namespace pinfeed {

/// Waits for pending frees, and gives all idle device memory back to the driver.
void empty_cache(Device device = Device::cuda());
/// The same for the pinned pool, down to `keep_bytes` of idle memory.
void trim_pinned_memory(Device device = Device::cuda(), std::size_t keep_bytes = 0);

/// Call this before destroying a stream that was allocated on or recorded. It waits for the stream,
/// and then its blocks serve other streams.
void retire_stream(Device device, Stream stream);

/// Lets kernels on `peer` use the memory of `owner`, present and future.
void enable_peer_access(Device owner, Device peer);

/// Until the token dies, `handler` is called when a request is about to fail, on the requesting
/// thread. It may free buffers, and the request is then tried again.
[[nodiscard]] std::shared_ptr<void> on_out_of_memory(Device device, OutOfMemoryHandler handler);

/// Tells the allocator that a training step has ended, so that an OutOfMemoryError can name what
/// grows with every step. A DataLoader does this for each batch.
void mark_step(Device device = Device::cuda());

}  // namespace pinfeed
