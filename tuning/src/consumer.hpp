#pragma once

#include <array>
#include <cstddef>
#include <memory>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/timed_loader.hpp>

namespace pinfeed::detail {

/// Runs a benchmark's step, and keeps the host only a few steps ahead of the GPU, so that the
/// host's clock can tell when to stop.
class PacedConsumer {
 public:
  /// Starts CUDA, if `device` is a GPU.
  PacedConsumer(Device device, Stream stream)
      : gpu_(device.is_cuda() ? gpu(device) : nullptr), stream_(stream) {}

  void use(TimedLoader& loader) {
    loader.step();
    if (!gpu_) return;
    Event& oldest = step_ends_[steps_++ % step_ends_.size()];
    if (oldest) {
      gpu_->driver().synchronize(oldest.get());
    } else {
      oldest = Event(gpu_, true);
    }
    gpu_->driver().record(oldest.get(), stream_);
  }

  /// Waits for the steps so far, and for the copies and kernels that make their batches.
  void finish() {
    if (gpu_) gpu_->driver().synchronize(stream_);
  }

 private:
  std::shared_ptr<Gpu> gpu_;
  Stream stream_;
  std::array<Event, 3> step_ends_;
  std::size_t steps_ = 0;
};

}  // namespace pinfeed::detail
