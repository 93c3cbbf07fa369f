#pragma once

#include <cstddef>
#include <functional>
#include <map>
#include <memory>
#include <thread>
#include <vector>

#include <pinfeed/detail/driver.hpp>
#include <pinfeed/detail/gpu.hpp>

namespace pinfeed::detail {

struct SimulationOptions {
  int count = 1;
  std::size_t capacity_bytes = std::size_t{1} << 30;
  /// Device memory is host memory, and touching an unmapped page crashes. Otherwise addresses are
  /// only numbers, and any capacity is free.
  bool backed = true;
  bool virtual_memory = true;
};

struct SimulatedCounts {
  /// Every call of the Driver interface, except those that only describe the device.
  std::size_t calls = 0;
  std::size_t mallocs = 0;
  std::size_t page_maps = 0;
  std::size_t page_unmaps = 0;
  std::size_t pinned_mallocs = 0;
  std::size_t host_registrations = 0;
  std::size_t pinned_copies = 0;
  std::size_t pageable_copies = 0;
  /// Calls that make the host wait, whether or not there was work to wait for.
  std::map<std::thread::id, std::size_t> host_synchronisations{};

  // What is held now.
  std::size_t device_bytes = 0;
  std::size_t address_ranges = 0;
  std::size_t pinned_bytes = 0;
  std::size_t streams = 0;
  std::size_t events = 0;
  /// Mapped pages that a peer may reach.
  std::size_t shared_pages = 0;

  std::size_t synchronisations_by(std::thread::id thread = std::this_thread::get_id()) const {
    const auto found = host_synchronisations.find(thread);
    return found == host_synchronisations.end() ? 0 : found->second;
  }
};

/// The first four report that there is no room, and the others throw CudaError.
enum class SimulatedFailure {
  allocation,
  address_reservation,
  page_tables,
  pinned_allocation,
  registration,
  mapping,
  event_record,
  copy,
};

/// A GPU made of host threads: each stream, the null stream included, runs its work in order on one
/// of its own. It throws CudaError for what CUDA forbids, and aborts for a bad release.
class SimulatedDriver : public Driver {
 public:
  static std::shared_ptr<SimulatedDriver> make(const SimulationOptions& options);

  /// Queues `kernel`, which must not throw.
  virtual void launch(Stream stream, std::function<void()> kernel) = 0;

  /// Work on `stream` is collected, not run, until end_capture returns it as one kernel. That
  /// throws if a call has broken the capture.
  virtual void begin_capture(Stream stream) = 0;
  virtual std::function<void()> end_capture(Stream stream) = 0;

  virtual SimulatedCounts counts() const = 0;
  virtual bool is_mapped(const void* start, std::size_t bytes) const = 0;

  /// `fails` is asked, one call at a time, before each call that can fail. Empty: none does.
  virtual void inject_failures(std::function<bool(SimulatedFailure)> fails) = 0;
  /// Makes the next `times` calls of that kind fail.
  void fail(SimulatedFailure kind, std::size_t times = ~std::size_t{0});
  /// Another process takes some of the capacity.
  virtual void add_process(const GpuProcess& process) = 0;
};

/// While this lives, cuda_device_count(), Device::choose and gpu() answer with simulated GPUs.
class SimulatedGpus {
 public:
  explicit SimulatedGpus(const SimulationOptions& options = {});
  SimulatedGpus(const SimulatedGpus&) = delete;
  SimulatedGpus& operator=(const SimulatedGpus&) = delete;
  /// Waits for queued work. Buffers may outlive it.
  ~SimulatedGpus();

  SimulatedDriver& driver(std::size_t index = 0) const { return *drivers_.at(index); }

 private:
  std::vector<std::shared_ptr<SimulatedDriver>> drivers_;
  std::vector<std::shared_ptr<Gpu>> gpus_;
  const std::vector<std::shared_ptr<Gpu>>* outer_ = nullptr;
};

}  // namespace pinfeed::detail
