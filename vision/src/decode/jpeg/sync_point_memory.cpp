#include "decode/jpeg/sync_point_memory.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>
#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/memory_tag.hpp>
#include <pinfeed/out_of_memory_error.hpp>

namespace pinfeed::vision::detail::gpu {
namespace {

DeviceBuffer allocate_sync_points(std::size_t size_bytes, Device device, Stream stream) {
  const MemoryTag tag("pinfeed sync_points_bytes");
  try {
    return {size_bytes, device, stream};
  } catch (const OutOfMemoryError&) {
    // As that, it would have the loader prefetch less and blame the batch size.
    throw Error(
        fmt::format("{} has no room for the {} of sync_points_bytes.\n  Lower it, or use 0.",
                    device.name(), pinfeed::detail::format_bytes(size_bytes)));
  }
}

}  // namespace

SyncPointMemory::SyncPointMemory(std::size_t budget_bytes)
    : slot_count_(static_cast<std::uint32_t>(std::min<std::size_t>(
          budget_bytes / sizeof(SyncPoints), std::numeric_limits<std::uint32_t>::max()))) {}

SyncPointTable SyncPointMemory::on_gpu(const StageBatch& batch) {
  if (slot_count_ == 0) return {};
  const Device device = batch.device();
  const std::lock_guard lock(mutex_);
  DeviceBuffer& kept = on_gpus_[device.index()];
  if (kept.data() == nullptr) {
    const Stream stream = batch.stream();
    DeviceBuffer buffer = allocate_sync_points(slot_count_ * sizeof(SyncPoints), device, stream);
    pinfeed::detail::Driver& driver = pinfeed::detail::gpu(device)->driver();
    driver.fill_zero(buffer.data(), buffer.size_bytes(), stream);
    driver.synchronize(stream);
    kept = std::move(buffer);
  }
  return {static_cast<SyncPoints*>(kept.data()), slot_count_};
}

}  // namespace pinfeed::vision::detail::gpu
