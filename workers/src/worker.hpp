#pragma once

#include <functional>
#include <optional>
#include <vector>

#include <pinfeed/detail/job.hpp>

#include "ring_control.hpp"

namespace pinfeed::detail {

/// Keeps a process to these CPUs, unless there are none. 0 is the calling thread.
void keep_to(const std::vector<int>& cpus, int pid);

/// One worker's side of the ring: it claims runs, maps their memory and hands them to the job.
class Worker final : private Run {
 public:
  /// In the parent.
  Worker(Ring& ring, Job& job, int id);
  /// In a process of its own, which maps the slots itself from SharedSpace's `files`. `doorbell`
  /// wakes the parent.
  Worker(RingControl& control, std::array<int, 2> files, Job& job, int id, int doorbell);

  /// Starts the job, and does runs until the ring stops. A failure is left in the worker's words.
  void serve(const std::vector<int>& cpus) noexcept;
  /// Does one run. False if none is open.
  bool do_run();
  /// During a run. See run_lead().
  double lead() const noexcept;

 private:
  struct Offer {
    std::uint64_t request_number;
    std::size_t slot;
    std::size_t run;
    bool operator==(const Offer&) const = default;
  };
  struct MappedExtent {
    FileRange extent;
    Mapping mapping;
  };

  int worker() const noexcept override { return id_; }
  std::size_t number() const noexcept override { return run_; }
  std::span<std::byte> fixed() const noexcept override;
  ArenaBlock allocate(std::size_t size_bytes, std::size_t blocks_in_request) override;
  std::span<std::byte> at(const SlotRef& ref) override;
  void set_item(std::int64_t item) noexcept override;
  bool is_abandoned() const noexcept override;

  bool is_for_us(std::uint32_t word) const noexcept;
  std::optional<Offer> oldest_offer() const;
  bool claim();
  void finish_run();
  void ask_for_room(std::uint32_t extents_known, std::size_t size_bytes, std::size_t total_bytes);
  Mapping map(const FileRange& extent) const;
  std::byte* extent_address(std::uint32_t extent);
  SlotControl& slot() const noexcept { return control_.slots[slot_]; }

  /// Null in a worker process.
  Ring* ring_ = nullptr;
  RingControl& control_;
  std::array<int, 2> files_;
  WorkerControl& own_;
  Job& job_;
  int id_;
  int doorbell_;
  std::size_t slot_ = 0;
  std::size_t run_ = 0;
  bool has_slept_ = false;
  std::vector<Mapping> fixed_;
  /// By slot and extent.
  std::vector<std::vector<MappedExtent>> mapped_;
};

}  // namespace pinfeed::detail
