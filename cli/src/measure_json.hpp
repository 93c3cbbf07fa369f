#pragma once

#include <pinfeed/bench.hpp>

#include "json.hpp"

namespace pinfeed::cli {

inline const char* decode_word(Decode decode) {
  if (decode == Decode::automatic) return "auto";
  return decode == Decode::cpu ? "cpu" : "gpu";
}

inline Json gpu_use_json(const GpuUse& gpu) {
  Json readings = Json::array();
  for (const GpuReading& reading : gpu.readings) {
    readings.push_back({{"seconds", reading.seconds},
                        {"utilisation", reading.utilisation},
                        {"used_bytes", reading.used_bytes}});
  }
  return {{"name", gpu.name},
          {"utilisation", gpu.readings.empty() ? Json() : Json(gpu.mean_utilisation)},
          {"peak_used_bytes", gpu.peak_used_bytes},
          {"total_bytes", gpu.total_bytes},
          {"throttle_reasons", gpu.throttle_reasons},
          {"readings", readings}};
}

inline Json bench_json(const BenchResult& result) {
  const auto or_null = [](std::optional<double> value) { return value ? Json(*value) : Json(); };
  const LoaderStats& stats = result.stats;
  Json decoded;
  for (const auto& [name, count] : detail::kDecodeCounts) decoded[name] = stats.decoded.*count;
  return {{"samples", stats.samples},
          {"samples_per_second", result.samples_per_second()},
          {"wait_fraction", result.wait_fraction()},
          {"batches", stats.batches},
          {"seconds", stats.elapsed_seconds},
          {"first_batch_seconds", result.first_batch_seconds},
          {"fed_ratio", or_null(result.fed_ratio())},
          {"step_samples_per_second", or_null(result.step_samples_per_second)},
          {"stage_seconds",
           {{"workers", stats.worker_seconds},
            {"read", stats.read_seconds},
            {"network_wait", stats.network_wait_seconds},
            {"decode", stats.decode_seconds},
            {"transform", stats.transform_seconds},
            {"copy", stats.copy_seconds},
            {"device_stage", stats.device_stage_seconds},
            {"wait", stats.wait_seconds}}},
          {"copied_bytes", stats.copied_bytes},
          {"network_requests", stats.network_requests},
          {"network_seconds", stats.network_seconds},
          {"fetched_bytes", stats.fetched_bytes},
          {"disk_cache_hits", stats.disk_cache_hits},
          {"disk_cache_hit_bytes", stats.disk_cache_hit_bytes},
          {"direct_bytes", stats.direct_bytes},
          {"memory_cache_hits", stats.memory_cache_hits},
          {"memory_cache_bytes", stats.memory_cache_bytes},
          {"offloaded_samples", stats.offloaded_samples},
          {"decoded", decoded},
          {"skipped_samples", stats.skipped_samples},
          {"device", result.options.device},
          {"batch_size", result.options.batch_size},
          {"num_workers", stats.workers},
          {"active_workers", stats.active_workers},
          {"pin_memory", stats.ring_is_pinned},
          {"decode", decode_word(result.options.decode)},
          {"ring_bytes", stats.ring_bytes},
          {"usable_cpus", result.usable_cpus},
          {"gpu", result.gpu ? gpu_use_json(*result.gpu) : Json()},
          {"verdict", result.verdict}};
}

}  // namespace pinfeed::cli
