#pragma once

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include <pinfeed/bench.hpp>
#include <pinfeed/detail/gpu_monitor.hpp>

namespace pinfeed::detail {

/// Adds what NVML said at `seconds` to the readings and their summary.
void add_gpu_reading(GpuUse& use, const GpuStatus& status, double seconds);

/// Asks NVML about one GPU several times a second, on a thread of its own.
class GpuWatcher {
 public:
  explicit GpuWatcher(Device device);

  /// Nothing for the CPU, or without NVML.
  std::optional<GpuUse> finish();

 private:
  void watch(const std::stop_token& stop);

  Device device_;
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  GpuUse use_;
  std::jthread thread_;
};

}  // namespace pinfeed::detail
