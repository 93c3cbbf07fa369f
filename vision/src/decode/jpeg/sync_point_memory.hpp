#pragma once

#include <cstddef>
#include <map>
#include <mutex>

#include <pinfeed/device_buffer.hpp>
#include <pinfeed/device_stage.hpp>

#include "decode/jpeg/kernels/sync_points.hpp"

namespace pinfeed::vision::detail::gpu {

/// Owns a stage's table of synchronisation points, and makes it when the first batch needs it.
/// Loaders on several GPUs may share one stage.
class SyncPointMemory {
 public:
  explicit SyncPointMemory(std::size_t budget_bytes);

  /// Ready for any stream of the device. Throws Error if there is no room.
  SyncPointTable on_gpu(const StageBatch& batch);

 private:
  std::uint32_t slot_count_;
  std::mutex mutex_;
  std::map<int, DeviceBuffer> on_gpus_;
};

}  // namespace pinfeed::vision::detail::gpu
