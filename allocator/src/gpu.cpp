#include <pinfeed/detail/gpu.hpp>

#include <fmt/core.h>
#include <pthread.h>

#include <map>
#include <mutex>
#include <optional>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/error.hpp>

#include "gpu_owner.hpp"
#include "pending_frees.hpp"
#include "platform.hpp"

namespace pinfeed::detail {
namespace {

struct GpuRegistry {
  std::mutex mutex;
  std::map<int, std::shared_ptr<Gpu>> real;
  const GpuList* substitutes = nullptr;
  /// The process that began to make the first real GPU, and the one that chose the substitutes.
  std::optional<OwnerProcess> real_owner;
  OwnerProcess substitutes_owner;
  // Apart from `mutex`, since making a context takes a second, and other GPUs are in use meanwhile.
  std::mutex creation_mutex;
};

/// Never destroyed: buffers in static objects may be freed after it would have been.
GpuRegistry& gpu_registry() {
  static auto* const registry = new GpuRegistry;
  return *registry;
}

// A forked child gets the registry whole and unlocked.
[[maybe_unused]] const int kRegistryForkHandlers =
    pthread_atfork([] { gpu_registry().mutex.lock(); }, [] { gpu_registry().mutex.unlock(); },
                   [] { gpu_registry().mutex.unlock(); });

/// Whose GPUs gpu() answers with. They become this process's if they are nobody's yet.
OwnerProcess claim_gpus() {
  GpuRegistry& registry = gpu_registry();
  const std::lock_guard lock(registry.mutex);
  if (registry.substitutes != nullptr) return registry.substitutes_owner;
  return registry.real_owner ? *registry.real_owner : registry.real_owner.emplace();
}

}  // namespace

Gpu::Gpu(std::shared_ptr<Driver> driver, Device device)
    : device_(device),
      driver_(std::move(driver)),
      allocator_(driver_, device),
      pinned_pool_(std::make_shared<PinnedPool>(driver_)) {
  configure(AllocatorSettings::from_environment(device));
}

void Gpu::configure(const AllocatorSettings& settings) {
  allocator_.configure(settings);
  pinned_pool_->set_limits(settings.pinned_limit_mb << 20, settings.pinned_cache_mb << 20);
}

void Gpu::retire_stream(Stream stream) {
  driver_->synchronize(stream);
  // A default stream lives on, and the blocks that it holds must stay ordered behind it.
  if (is_default_stream(stream)) return;
  allocator_.forget_stream(stream);
  pinned_pool_->forget_stream(stream);
}

const GpuList* substitute_gpus(const GpuList* gpus) {
  const std::lock_guard lock(gpu_registry().mutex);
  gpu_registry().substitutes_owner = {};
  return std::exchange(gpu_registry().substitutes, gpus);
}

DeviceCount count_devices() {
  {
    const std::lock_guard lock(gpu_registry().mutex);
    if (const GpuList* gpus = gpu_registry().substitutes) {
      return {static_cast<int>(gpus->size()), "no GPU is simulated"};
    }
  }
  return count_cuda_devices();
}

void require_gpu(Device device) {
  if (!device.is_cuda()) {
    throw Error(fmt::format("this needs a GPU, such as {}, and got the CPU",
                            spelled({"Device::cuda(0)", "'cuda:0'", "cuda:0"})));
  }
  const DeviceCount found = count_devices();
  if (found.count == 0) {
    throw CudaError(fmt::format(
        "{} was asked for, but {}.\n  To run without a GPU, choose the device \"cpu\" or \"auto\".",
        device.name(), found.problem));
  }
  if (device.index() >= found.count) {
    throw CudaError(fmt::format(
        "{} was asked for, but this process sees {}.\n"
        "  Choose another device, or check CUDA_VISIBLE_DEVICES.",
        device.name(),
        found.count == 1
            ? std::string("1 GPU (cuda:0)")
            : fmt::format("{} GPUs (cuda:0 to cuda:{})", found.count, found.count - 1)));
  }
}

std::shared_ptr<Gpu> gpu_if_used(Device device) {
  GpuRegistry& registry = gpu_registry();
  const std::lock_guard lock(registry.mutex);
  if (const GpuList* gpus = registry.substitutes) {
    if (!registry.substitutes_owner.is_current()) return nullptr;
    const auto index = static_cast<std::size_t>(device.index());
    return index < gpus->size() ? (*gpus)[index] : nullptr;
  }
  if (registry.real_owner && !registry.real_owner->is_current()) return nullptr;
  const auto found = registry.real.find(device.index());
  return found == registry.real.end() ? nullptr : found->second;
}

std::shared_ptr<Gpu> gpu(Device device) {
  if (auto known = gpu_if_used(device)) return known;
  require_gpu(device);
  require_gpu_owner(claim_gpus());
  GpuRegistry& registry = gpu_registry();
  const std::lock_guard creating(registry.creation_mutex);
  if (auto known = gpu_if_used(device)) return known;
  auto made = std::make_shared<Gpu>(make_cuda_driver(device.index()), device);
  const std::lock_guard lock(registry.mutex);
  return registry.real[device.index()] = std::move(made);
}

OwnedStream::OwnedStream(std::shared_ptr<Gpu> gpu, int priority) {
  gpu_ = std::move(gpu);
  handle_ = gpu_->driver().create_stream(priority);
  gpu_->allocator().trust_stream(handle_);
}

Event::Event(std::shared_ptr<Gpu> gpu, bool timed) {
  gpu_ = std::move(gpu);
  handle_ = gpu_->driver().create_event(timed);
}

void destroy_owned_stream(Gpu& gpu, Stream stream) noexcept {
  try {
    gpu.retire_stream(stream);
  } catch (const std::exception&) {
    // The context is lost or the process is ending, so nothing runs on the stream any more.
    gpu.allocator().forget_stream(stream);
    gpu.pinned_pool().forget_stream(stream);
  }
  gpu.driver().destroy_stream(stream);
}

void destroy_owned_event(Gpu& gpu, EventHandle event) noexcept {
  gpu.driver().destroy_event(event);
}

}  // namespace pinfeed::detail
