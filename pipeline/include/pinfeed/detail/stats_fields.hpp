#pragma once

#include <string>

#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

/// Calls `visit(name, members...)` for each figure that adds up over time, with that member of each
/// of the LoaderStats.
template <class Visit, class... Stats>
void visit_totals(Visit visit, Stats&... stats) {
  visit("batches", stats.batches...);
  visit("samples", stats.samples...);
  visit("skipped_samples", stats.skipped_samples...);
  visit("offloaded_samples", stats.offloaded_samples...);
  visit("rejected_samples", stats.rejected_samples...);
  visit("worker_restarts", stats.worker_restarts...);
  visit("elapsed_seconds", stats.elapsed_seconds...);
  visit("wait_seconds", stats.wait_seconds...);
  visit("worker_seconds", stats.worker_seconds...);
  visit("read_seconds", stats.read_seconds...);
  visit("decode_seconds", stats.decode_seconds...);
  visit("transform_seconds", stats.transform_seconds...);
  visit("copy_seconds", stats.copy_seconds...);
  visit("device_stage_seconds", stats.device_stage_seconds...);
  visit("copied_bytes", stats.copied_bytes...);
  visit("network_requests", stats.network_requests...);
  visit("fetched_bytes", stats.fetched_bytes...);
  visit("network_seconds", stats.network_seconds...);
  visit("network_wait_seconds", stats.network_wait_seconds...);
  visit("disk_cache_hits", stats.disk_cache_hits...);
  visit("disk_cache_hit_bytes", stats.disk_cache_hit_bytes...);
  visit("direct_bytes", stats.direct_bytes...);
  visit("memory_cache_hits", stats.memory_cache_hits...);
  for (const auto& [name, count] : kDecodeCounts) {
    visit(("decoded_" + std::string(name)).c_str(), stats.decoded.*count...);
  }
}

/// Calls `visit(name, member)` for every figure.
template <class Visit, class Stats>
void visit_figures(Visit visit, Stats& stats) {
  visit_totals(visit, stats);
  visit("memory_cache_bytes", stats.memory_cache_bytes);
  visit("workers", stats.workers);
  visit("active_workers", stats.active_workers);
  visit("ring_bytes", stats.ring_bytes);
  visit("ring_is_pinned", stats.ring_is_pinned);
}

}  // namespace pinfeed::detail
