#include "engine/copy_guard.hpp"

#include <algorithm>
#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "engine/gpu_locality.hpp"

namespace pinfeed::detail {

/// Memory that the consumer has dropped, and that a GPU may still be reading.
class CopyGuard::Released {
 public:
  Released(std::shared_ptr<void> memory, const std::vector<Stream>& streams)
      : memory_(std::move(memory)) {
    for (int index = 0; index < cuda_device_count(); ++index) {
      const Device device = Device::cuda(index);
      if (!gpu_if_used(device) && !has_context(device)) continue;
      // Each GPU has a default stream. Any other stream is refused by all GPUs but its own.
      for (const Stream stream : streams) try_to_mark(device, stream);
    }
  }
  Released(const Released&) = delete;
  Released& operator=(const Released&) = delete;

  ~Released() {
    for (const auto& [gpu, event] : marks_) {
      try {
        gpu->driver().synchronize(event.get());
      } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU reads no more
      }
    }
  }

  bool is_unused() const {
    return std::all_of(marks_.begin(), marks_.end(), [](const auto& mark) {
      return mark.first->driver().is_done(mark.second.get());
    });
  }

 private:
  void try_to_mark(Device device, Stream stream) {
    try {
      std::shared_ptr<Gpu> gpu = detail::gpu(device);
      // Work that is being captured does not run now, and an event would join the graph.
      if (gpu->driver().capture_id(stream)) return;
      Event event(gpu);
      gpu->driver().record(event.get(), stream);
      marks_.emplace_back(std::move(gpu), std::move(event));
    } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): another GPU's, or a broken one
    }
  }

  std::shared_ptr<void> memory_;
  std::vector<std::pair<std::shared_ptr<Gpu>, Event>> marks_;
};

class CopyGuard::Guarded final : public Storage {
 public:
  Guarded(std::weak_ptr<CopyGuard> guard, std::shared_ptr<void> memory)
      : guard_(std::move(guard)), memory_(std::move(memory)) {}

  ~Guarded() override {
    auto released = std::make_unique<Released>(std::move(memory_), streams_);
    if (const auto guard = guard_.lock()) {
      const std::lock_guard lock(guard->mutex_);
      guard->released_.push_back(std::move(released));
    }
  }

  bool is_pinned() const noexcept override { return true; }

  void record_stream(Stream stream) override {
    const std::lock_guard lock(mutex_);
    if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
      streams_.push_back(stream);
    }
  }

 private:
  std::weak_ptr<CopyGuard> guard_;
  std::shared_ptr<void> memory_;
  std::mutex mutex_;
  std::vector<Stream> streams_;
};

CopyGuard::CopyGuard() = default;

CopyGuard::~CopyGuard() = default;

std::shared_ptr<Storage> CopyGuard::guard(std::shared_ptr<void> memory) {
  return make_process_owned<Guarded>(weak_from_this(), std::move(memory));
}

void CopyGuard::collect() {
  const std::lock_guard lock(mutex_);
  std::erase_if(released_, [](const auto& released) { return released->is_unused(); });
}

}  // namespace pinfeed::detail
