#include "offload/sync_point_memory.hpp"

#include <algorithm>
#include <limits>
#include <utility>

#include <pinfeed/memory_tag.hpp>

#include "offload/run.hpp"

namespace pinfeed::vision::detail::offload {

SyncPointMemory::SyncPointMemory(std::size_t budget_bytes)
    : slot_count_(static_cast<std::uint32_t>(std::min<std::size_t>(
          budget_bytes / sizeof(SyncPoints), std::numeric_limits<std::uint32_t>::max()))) {}

SyncPointTable SyncPointMemory::on_gpu(Device device, Stream stream) {
  if (slot_count_ == 0) return {};
  const std::lock_guard lock(mutex_);
  DeviceBuffer& kept = on_gpus_[device.index()];
  if (kept.data() == nullptr) {
    const MemoryTag tag("pinfeed sync_points_bytes");
    DeviceBuffer buffer(slot_count_ * sizeof(SyncPoints), device, stream);
    clear_on_gpu_and_wait(buffer.data(), buffer.size_bytes(), stream);
    kept = std::move(buffer);
  }
  return {static_cast<SyncPoints*>(kept.data()), slot_count_};
}

SyncPointTable SyncPointMemory::on_host() {
  const std::lock_guard lock(mutex_);
  on_host_.resize(slot_count_);
  return {on_host_.data(), slot_count_};
}

}  // namespace pinfeed::vision::detail::offload
