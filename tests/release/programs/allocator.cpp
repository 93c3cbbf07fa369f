// usage: release_allocator cpu|cuda FOLDER. Writes trace.csv and snapshot.json there.

#include <fstream>
#include <optional>

#include <pinfeed/allocator.hpp>
#include <pinfeed/allocator_settings.hpp>
#include <pinfeed/device.hpp>
#include <pinfeed/device_buffer.hpp>
#include <pinfeed/gpu_process.hpp>
#include <pinfeed/graph_pool.hpp>
#include <pinfeed/memory_snapshot.hpp>
#include <pinfeed/memory_stats.hpp>
#include <pinfeed/memory_tag.hpp>
#include <pinfeed/out_of_memory_error.hpp>
#include <pinfeed/pinned_buffer.hpp>

#include "check.hpp"

/// Stands in for a GPU while the result lives.
std::shared_ptr<void> simulate_gpu();

namespace {

namespace pf = pinfeed;
using Snapshot = pf::MemorySnapshot;
constexpr pf::Device kGpu = pf::Device::cuda(0);

void fill_structs() {
  BOTH_WAYS(pf::AllocatorSettings::Rounding, (below_mb, 1), (divisions, 2));
  BOTH_WAYS(pf::AllocatorSettings, (expandable_segments, false), (max_split_size_mb, 32),
            (garbage_collection_threshold, 0.5), (roundup_power2_divisions, {{1, 2}}),
            (per_process_memory_fraction, 0.25), (preallocate, true), (log_device_placement, true),
            (pinned_limit_mb, 3), (pinned_cache_mb, 4));
  BOTH_WAYS(pf::GpuProcess, (pid, 1), (bytes, 2), (name, "n"));
  BOTH_WAYS(Snapshot::Block, (address, 1), (bytes, 2), (requested_bytes, 3),
            (state, Snapshot::State::pending_free), (tag, "t"));
  BOTH_WAYS(Snapshot::Segment, (address, 1), (bytes, 2), (stream, nullptr), (is_small, true),
            (is_expandable, true), (graph_pool, pf::GraphPoolId{1, 2}),
            (blocks, {Snapshot::Block{}}));
  BOTH_WAYS(Snapshot::Event, (action, Snapshot::Action::oom), (address, 1), (bytes, 2),
            (stream, nullptr), (time_us, 3), (tag, "t"));
  BOTH_WAYS(Snapshot, (device, kGpu), (segments, {Snapshot::Segment{}}),
            (history, {Snapshot::Event{}}));
  BOTH_WAYS(pf::TagChange, (tag, "t"), (bytes, 1), (blocks, 2));
  BOTH_WAYS(pf::TagUsage, (tag, "t"), (bytes, 1), (blocks, 2), (growth_bytes_per_step, 3));
  BOTH_WAYS(pf::MemoryStat, (current, 1), (peak, 2), (allocated, 3), (freed, 4));
  const pf::MemoryStat stat;
  BOTH_WAYS(pf::PoolStats, (all, stat), (small_pool, stat), (large_pool, stat));
  const pf::PoolStats pool;
  BOTH_WAYS(pf::MemoryStats, (allocation, pool), (allocated_bytes, pool), (requested_bytes, pool),
            (active, pool), (active_bytes, pool), (segment, pool), (reserved_bytes, pool),
            (inactive_split, pool), (inactive_split_bytes, pool), (oversize_allocations, stat),
            (oversize_segments, stat), (max_split_size, 1), (num_alloc_retries, 2), (num_ooms, 3),
            (num_sync_all_streams, 4), (num_device_alloc, 5), (num_device_free, 6),
            (num_invalid_frees, 7));
  BOTH_WAYS(pf::OutOfMemoryReport, (diagnosis, pf::Diagnosis::memory_cap), (device, kGpu),
            (requested_bytes, 1), (total_bytes, 2), (free_bytes, 3), (limit_bytes, 4),
            (allocated_bytes, 5), (reserved_bytes, 6), (graph_pool_bytes, 7),
            (stats, pf::MemoryStats{}), (tags, {pf::TagUsage{}}), (processes, {pf::GpuProcess{}}));

  using enum Snapshot::Action;
  CHECK(alloc < free_requested && free_completed < segment_alloc && segment_free < segment_map &&
        segment_unmap < oom);
  CHECK(Snapshot::State::allocated != Snapshot::State::inactive);
  using enum pf::Diagnosis;
  std::string names;
  for (const auto one : {too_large, live_blocks, fragmentation, memory_cap, other_processes})
    names += pf::to_string(one);
  CHECK(names == "too largelive blocksfragmentationmemory capother processes");
}

void choose_settings() {
  CHECK(pf::cuda_device_count() > 0 && pf::Device::choose("cuda") == kGpu);
  CHECK(kGpu.is_cuda() && kGpu.index() == 0 && pf::Device::cpu().name() == "cpu");
  pf::AllocatorSettings settings = pf::AllocatorSettings::from_environment(kGpu);
  settings.apply("pinned_cache_mb:64", kGpu);
  pf::set_allocator_settings(settings, kGpu);
  pf::set_per_process_memory_fraction(0.5, kGpu);
  CHECK(pf::allocator_settings(kGpu).pinned_cache_mb == 64);
  CHECK(throws<pf::Error>([] { pf::enable_peer_access(kGpu, pf::Device::cuda(99)); }));
}

void record_history(const std::string& folder) {
  pf::record_memory_history(kGpu, 100);
  const Snapshot before = pf::memory_snapshot(kGpu);
  const pf::MemoryTag tag("weights");
  const pf::DeviceBuffer kept(3 << 20, kGpu, pf::Stream{});
  kept.record_stream(nullptr);
  CHECK(kept.data() != nullptr && kept.size_bytes() == 3 << 20 && kept.device() == kGpu);
  for (const std::size_t bytes : {1000, 5 << 20, 70000}) {
    const pf::MemoryTag inner("a \"step\", of many");
    const pf::DeviceBuffer passing(bytes, kGpu);
    pf::mark_step(kGpu);
  }
  const Snapshot after = pf::memory_snapshot();
  CHECK(pf::diff(before, after).at(0).bytes == 3 << 20 && after.by_tag().at(0).tag == "weights");
  std::ofstream(folder + "/trace.csv") << after.to_csv();
  std::ofstream(folder + "/snapshot.json") << after.to_json();

  CHECK(pf::memory_allocated(kGpu) == 3 << 20 && pf::max_memory_allocated(kGpu) == 8 << 20);
  CHECK(pf::max_memory_reserved(kGpu) >= pf::memory_reserved(kGpu));
  const pf::MemoryStats stats = pf::memory_stats(kGpu);
  CHECK(stats["allocation.all.allocated"] == 4 && stats.to_map().at("num_ooms") == 0);
  CHECK(!pf::memory_summary(kGpu).empty() && !pf::memory_summary(stats, "title").empty());
}

void run_out_of_memory() {
  int calls = 0;
  const pf::OutOfMemoryHandler handler = [&](const pf::OutOfMemoryReport&) { ++calls; };
  const std::shared_ptr<void> token = pf::on_out_of_memory(kGpu, handler);
  std::optional<pf::OutOfMemoryError> error;
  try {
    const pf::DeviceBuffer huge(std::size_t{1} << 42, kGpu);
  } catch (const pf::OutOfMemoryError& thrown) {
    error = thrown;
  }
  CHECK(error && error->diagnosis() == pf::Diagnosis::too_large && calls <= 1);
  CHECK(error->requested_bytes() == error->report().requested_bytes);
}

void pin_and_release() {
  {
    const pf::PinnedBuffer pinned(100, kGpu);
    pinned.record_stream(nullptr);
    CHECK(pinned.data() != nullptr && pinned.size_bytes() == 100);
    CHECK(pf::pinned_memory_stats(kGpu).allocation.all.current == 1);
    const pf::GraphPool pool(kGpu);
    const pf::GraphPool::Capture capture(pool, nullptr);
  }
  pf::retire_stream(kGpu, nullptr);
  pf::trim_pinned_memory(kGpu, 0);
  pf::empty_cache(kGpu);
  pf::reset_peak_stats(kGpu);
  pf::reset_accumulated_stats(kGpu);
  CHECK(pf::max_memory_reserved() == 0 && pf::memory_stats().num_ooms == 0);
}

}  // namespace

int main(int argc, char** argv) {
  CHECK(argc == 3);
  const auto simulation = std::string(argv[1]) == "cpu" ? simulate_gpu() : nullptr;
  fill_structs();
  choose_settings();
  record_history(argv[2]);
  run_out_of_memory();
  pin_and_release();
}
