#pragma once

#include <gmock/gmock.h>

#include <cstdlib>
#include <future>
#include <vector>

#include <pinfeed/allocator.hpp>
#include <pinfeed/detail/simulated_gpu.hpp>

#include "support/errors.hpp"

namespace pinfeed::test {

inline constexpr std::size_t kMiB = std::size_t{1} << 20;
inline constexpr std::size_t kGiB = std::size_t{1} << 30;
inline constexpr Device kGpu = Device::cuda();

constexpr std::size_t gibibytes(double count) { return static_cast<std::size_t>(count * kGiB); }

inline void configure(std::string_view text, Device device = kGpu) {
  AllocatorSettings settings;
  settings.apply(text, device);
  set_allocator_settings(settings, device);
}

/// A simulated cuda:0 with these settings.
struct Card {
  explicit Card(std::size_t capacity_bytes, std::string_view settings = "", bool backed = false)
      : gpus({.capacity_bytes = capacity_bytes, .backed = backed}) {
    configure(settings);
  }

  detail::SimulatedGpus gpus;
  detail::SimulatedDriver& driver = gpus.driver();
  std::shared_ptr<detail::Gpu> gpu = detail::gpu(kGpu);
  detail::CachingAllocator& allocator = gpu->allocator();
};

/// A kernel that runs until it is told to end, or until this dies.
class Stall {
 public:
  Stall(detail::SimulatedDriver& driver, Stream stream) {
    driver.launch(stream, [ended = end_.get_future().share()] { ended.wait(); });
  }
  void end() { end_.set_value(); }

 private:
  std::promise<void> end_;
};

inline OutOfMemoryError failure_of(std::size_t bytes, Stream stream = nullptr) {
  try {
    const DeviceBuffer buffer(bytes, kGpu, stream);
  } catch (const OutOfMemoryError& error) {
    return error;
  }
  ADD_FAILURE() << "a request of " << bytes << " bytes succeeded";
  return OutOfMemoryError("");
}

/// Builds "2.40 GiB already allocated; 9.93 GiB reserved" the way a program does: ten activations
/// of about 1 GiB are freed, and the weights that follow are placed where each of them was.
/// Returns the weights.
inline std::vector<DeviceBuffer> fragment_as_in_the_story() {
  constexpr std::size_t kActivation = 1016 * kMiB;
  constexpr std::size_t kWeight = 246 * kMiB;
  std::vector<DeviceBuffer> activations;
  std::vector<DeviceBuffer> weights;
  for (int i = 0; i < 10; ++i) activations.emplace_back(kActivation + (i < 4 ? 2 * kMiB : 0), kGpu);
  for (DeviceBuffer& activation : activations) {
    const std::size_t bytes = activation.size_bytes();
    activation = {};
    weights.emplace_back(kWeight, kGpu);
    activation = DeviceBuffer(bytes - kWeight, kGpu);
  }
  return weights;
}

}  // namespace pinfeed::test
