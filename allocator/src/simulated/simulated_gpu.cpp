#include <pinfeed/detail/simulated_gpu.hpp>

#include <sys/mman.h>

#include <cstdlib>
#include <cstring>
#include <mutex>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "address.hpp"
#include "platform.hpp"
#include "simulated/memory.hpp"
#include "simulated/streams.hpp"

namespace pinfeed::detail {
namespace {

class HostDriver final : public SimulatedDriver {
 public:
  explicit HostDriver(const SimulationOptions& options)
      : options_(options), memory_(options.capacity_bytes, options.backed) {}

  void adopt_thread() override {}

  Stream create_stream(int /*priority*/) override { return streams().create_stream(); }
  void destroy_stream(Stream stream) noexcept override { streams().destroy_stream(stream); }
  void synchronize(Stream stream) override { waiting().synchronize(stream); }
  void synchronize_device() override { waiting().synchronize_all(); }
  std::optional<std::uint64_t> capture_id(Stream stream) override {
    return streams().capture_id(stream);
  }

  EventHandle create_event(bool /*timed*/) override { return streams().create_event(); }
  void destroy_event(EventHandle event) noexcept override { streams().destroy_event(event); }
  void record(EventHandle event, Stream stream) override {
    {
      const auto lock = enter();
      throw_if(SimulatedFailure::event_record, "recording an event");
    }
    streams_.record(event, stream);
  }
  bool is_done(EventHandle event) override { return streams().is_done(event); }
  void synchronize(EventHandle event) override { waiting().synchronize(event); }
  double elapsed_seconds(EventHandle start, EventHandle end) override {
    return streams().elapsed_seconds(start, end);
  }
  void wait(Stream stream, EventHandle event) override { streams().wait(stream, event); }

  void copy_to_device(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const bool pinned = start_copy(to, from, bytes);
    if (!options_.backed) return;
    if (pinned) {
      streams_.launch(stream, [=] { std::memcpy(to, from, bytes); });
    } else {
      streams_.launch(stream, [to, staged = std::string(static_cast<const char*>(from), bytes)] {
        std::memcpy(to, staged.data(), staged.size());
      });
    }
  }
  void copy_to_host(void* to, const void* from, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    const bool pinned = start_copy(from, to, bytes);
    if (options_.backed) streams_.launch(stream, [=] { std::memcpy(to, from, bytes); });
    if (!pinned) synchronize(stream);
  }
  void fill_zero(void* to, std::size_t bytes, Stream stream) override {
    if (bytes == 0) return;
    if (!is_mapped(to, bytes)) throw CudaError("zeroing failed: that is not device memory");
    if (options_.backed) streams().launch(stream, [=] { std::memset(to, 0, bytes); });
  }

  MemoryInfo memory_info() override {
    const auto lock = enter();
    return memory_.info();
  }
  std::vector<GpuProcess> processes() override {
    const auto lock = enter();
    return processes_;
  }

  void* allocate(std::size_t bytes) override {
    const auto lock = enter();
    ++counts_.mallocs;
    return fails(SimulatedFailure::allocation) ? nullptr : memory_.allocate(bytes);
  }
  void deallocate(void* memory) noexcept override {
    const auto lock = enter();
    memory_.deallocate(memory);
  }

  std::size_t page_bytes() const noexcept override {
    return options_.virtual_memory ? SimulatedMemory::kPageBytes : 0;
  }
  void* reserve_addresses(std::size_t bytes) override {
    const auto lock = enter();
    if (!options_.virtual_memory) throw CudaError("this GPU has no virtual memory");
    return fails(SimulatedFailure::address_reservation) ? nullptr : memory_.reserve(bytes);
  }
  void release_addresses(void* start, std::size_t /*bytes*/) noexcept override {
    const auto lock = enter();
    memory_.release(start);
  }
  PageHandle create_page() override {
    const auto lock = enter();
    return fails(SimulatedFailure::allocation) ? 0 : memory_.create_page();
  }
  void destroy_page(PageHandle page) noexcept override {
    const auto lock = enter();
    memory_.destroy_page(page);
  }
  bool map_pages(void* start, std::span<const PageHandle> pages) override {
    const auto lock = enter();
    throw_if(SimulatedFailure::mapping, "mapping device pages");
    if (fails(SimulatedFailure::page_tables)) return false;
    memory_.map(start, pages);
    if (has_peer_) memory_.share(start, pages.size());
    counts_.page_maps += pages.size();
    return true;
  }
  void unmap_pages(void* start, std::size_t count) noexcept override {
    const auto lock = enter();
    memory_.unmap(start, count);
    counts_.page_unmaps += count;
  }

  void allow_peer(int /*peer*/) override {
    const auto lock = enter();
    has_peer_ = true;
  }
  void share_pages(void* start, std::size_t count) override {
    const auto lock = enter();
    memory_.share(start, count);
  }

  void* allocate_pinned(std::size_t bytes) override {
    const auto lock = enter();
    ++counts_.pinned_mallocs;
    if (fails(SimulatedFailure::pinned_allocation)) return nullptr;
    void* const memory =
        mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) return nullptr;
    add_pinned(memory, bytes);
    return memory;
  }
  void deallocate_pinned(void* memory) noexcept override { munmap(memory, remove_pinned(memory)); }
  void register_host(std::span<std::byte> memory) override {
    const auto lock = enter();
    ++counts_.host_registrations;
    throw_if(SimulatedFailure::registration, "pinning " + format_bytes(memory.size()));
    if (pinned_end_before(address_of(memory.data()) + memory.size()) > address_of(memory.data())) {
      throw CudaError("pinning failed: part of the memory is pinned already");
    }
    add_pinned(memory.data(), memory.size());
  }
  void unregister_host(void* start) noexcept override { remove_pinned(start); }

  bool is_simulated() const noexcept override { return true; }

  void launch(Stream stream, std::function<void()> kernel) override {
    streams_.launch(stream, std::move(kernel));
  }
  void begin_capture(Stream stream) override { streams_.begin_capture(stream); }
  std::function<void()> end_capture(Stream stream) override { return streams_.end_capture(stream); }

  SimulatedCounts counts() const override {
    const std::lock_guard lock(mutex_);
    SimulatedCounts counts = counts_;
    counts.device_bytes = memory_.used_bytes();
    counts.address_ranges = memory_.range_count();
    counts.shared_pages = memory_.shared_page_count();
    counts.streams = streams_.stream_count();
    counts.events = streams_.event_count();
    return counts;
  }
  bool is_mapped(const void* start, std::size_t bytes) const override {
    const std::lock_guard lock(mutex_);
    return memory_.is_mapped(start, bytes);
  }
  void inject_failures(std::function<bool(SimulatedFailure)> fails) override {
    const std::lock_guard lock(mutex_);
    fails_ = std::move(fails);
  }
  void add_process(const GpuProcess& process) override {
    const std::lock_guard lock(mutex_);
    processes_.push_back(process);
    memory_.give_away(process.bytes);
  }

  void drain() noexcept { streams_.drain(); }

 private:
  std::unique_lock<std::mutex> enter() {
    std::unique_lock lock(mutex_);
    ++counts_.calls;
    return lock;
  }
  SimulatedStreams& streams() {
    const auto lock = enter();
    return streams_;
  }
  SimulatedStreams& waiting() {
    const auto lock = enter();
    ++counts_.host_synchronisations[std::this_thread::get_id()];
    return streams_;
  }

  bool fails(SimulatedFailure kind) { return fails_ && fails_(kind); }
  void throw_if(SimulatedFailure kind, const std::string& action) {
    if (fails(kind)) throw CudaError(action + " failed: the simulated driver was told to refuse");
  }

  /// Checks and counts a copy, and tells whether its host side is pinned.
  bool start_copy(const void* device, const void* host, std::size_t bytes) {
    const auto lock = enter();
    throw_if(SimulatedFailure::copy, "a copy");
    if (!memory_.is_mapped(device, bytes))
      throw CudaError("a copy failed: that is not device memory");
    const Address pinned_end = pinned_end_before(address_of(host) + 1);
    const bool pinned = pinned_end > address_of(host);
    if (pinned && pinned_end < address_of(host) + bytes) {
      throw CudaError("a copy failed: it runs past the end of a pinned range");
    }
    ++(pinned ? counts_.pinned_copies : counts_.pageable_copies);
    return pinned;
  }

  /// The end of the last pinned range that starts before `address`, or 0.
  Address pinned_end_before(Address address) const {
    const auto after = pinned_.lower_bound(address);
    return after == pinned_.begin() ? 0 : std::prev(after)->first + std::prev(after)->second;
  }
  void add_pinned(void* start, std::size_t bytes) {
    pinned_[address_of(start)] = bytes;
    counts_.pinned_bytes += bytes;
  }
  std::size_t remove_pinned(void* start) noexcept {
    const auto lock = enter();
    const auto entry = pinned_.extract(address_of(start));
    if (entry.empty()) std::abort();
    counts_.pinned_bytes -= entry.mapped();
    return entry.mapped();
  }

  SimulationOptions options_;
  mutable std::mutex mutex_;
  SimulatedCounts counts_;
  std::function<bool(SimulatedFailure)> fails_;
  std::vector<GpuProcess> processes_;
  std::map<Address, std::size_t> pinned_;
  bool has_peer_ = false;
  SimulatedMemory memory_;
  // Last, so that its threads end before the memory goes.
  SimulatedStreams streams_;
};

}  // namespace

std::shared_ptr<SimulatedDriver> SimulatedDriver::make(const SimulationOptions& options) {
  return std::make_shared<HostDriver>(options);
}

void SimulatedDriver::fail(SimulatedFailure kind, std::size_t times) {
  inject_failures([kind, times](SimulatedFailure asked) mutable {
    if (asked != kind || times == 0) return false;
    --times;
    return true;
  });
}

SimulatedGpus::SimulatedGpus(const SimulationOptions& options) {
  for (int index = 0; index < options.count; ++index) {
    drivers_.push_back(SimulatedDriver::make(options));
    gpus_.push_back(std::make_shared<Gpu>(drivers_.back(), Device::cuda(index)));
  }
  outer_ = substitute_gpus(&gpus_);
}

SimulatedGpus::~SimulatedGpus() {
  for (const auto& driver : drivers_) static_cast<HostDriver&>(*driver).drain();
  substitute_gpus(outer_);
}

}  // namespace pinfeed::detail
