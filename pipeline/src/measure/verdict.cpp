#include "measure/verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "measure/words.hpp"

namespace pinfeed::detail {
namespace {

constexpr double kWellFed = 0.97;
constexpr double kNoticeableWait = 0.03;
/// A part that is busy for this share of the time holds the others up, as batches are uneven.
constexpr double kSaturated = 0.7;
/// Pinning makes copies several times as fast, so it pays long before they are the limit.
constexpr double kWorthPinning = 0.3;

double share_of_run(const LoaderStats& stats, double seconds) {
  return stats.elapsed_seconds > 0 ? seconds / stats.elapsed_seconds : 0;
}

std::string verdict_on_busy_workers(const BenchResult& result) {
  const LoaderStats& stats = result.stats;
  const std::string workers = counted(stats.workers, "worker");
  if (stats.workers < result.usable_cpus) {
    return fmt::format("Limited by {}, with {} to use: raise num_workers to {}.", workers,
                       counted(result.usable_cpus, "core"), result.usable_cpus);
  }
  const double read_share = stats.read_seconds / stats.worker_seconds;
  if (read_share > 0.5) {
    return fmt::format(
        "Limited by reading, {} of the workers' time: if the storage is slow, raise num_workers to "
        "{}; if the files are cached, only more cores help.",
        percent_text(read_share), 2 * stats.workers);
  }
  const bool decodes = stats.decode_seconds > 0.25 * stats.worker_seconds;
  const std::string cores = counted(result.usable_cpus, "core");
  if (decodes && result.options.device == "cpu") {
    return fmt::format("Limited by decoding on {}: use more cores, or a GPU with device=cuda.",
                       cores);
  }
  if (decodes && result.options.decode == Decode::cpu) {
    return fmt::format("Limited by decoding on {}: set decode to auto, so that the GPU helps.",
                       cores);
  }
  if (decodes) {
    return fmt::format(
        "Limited by decoding on {}: use more cores, or store baseline JPEGs, which the GPU "
        "decodes.",
        cores);
  }
  return fmt::format(
      "Limited by the CPU, with {} busy on {}: use more cores, or do less per sample.", workers,
      cores);
}

std::string verdict_on_slow_loader(const BenchResult& result) {
  const LoaderStats& stats = result.stats;
  const double copying = share_of_run(stats, stats.copy_seconds);
  if (!stats.ring_is_pinned && copying > kWorthPinning) {
    return fmt::format("Limited by copies from pageable memory, {} of the time: {}.",
                       percent_text(std::min(copying, 1.0)),
                       result.options.pin_memory == true
                           ? "this system refused to pin the ring, so send a smaller dtype"
                           : "turn pin_memory on");
  }
  if (stats.workers == 0) {
    return fmt::format("Limited by loading on the calling thread: raise num_workers to {}.",
                       result.usable_cpus);
  }
  const double working = share_of_run(stats, stats.worker_seconds) / stats.workers;
  const double staging = share_of_run(stats, stats.device_stage_seconds);
  // Stages overlap on several streams, so their share may pass 1 and cannot be ranked with these.
  if (copying > kSaturated && copying > working) {
    return fmt::format(
        "Limited by the bus, at {:.1f} GB/s: send fewer bytes, as with a smaller dtype.",
        share_of_run(stats, static_cast<double>(stats.copied_bytes)) / 1e9);
  }
  if (working > kSaturated) return verdict_on_busy_workers(result);
  if (staging > kSaturated) {
    if (result.options.decode == Decode::gpu) {
      return "Limited by the GPU's decoding: set decode to auto, so that idle cores help.";
    }
    return fmt::format(
        "Limited by the GPU's decoding and device stages: raise prefetch_batches to {}, so that "
        "more of them overlap.",
        2 * result.options.prefetch_batches);
  }
  return fmt::format(
      "Limited by the hand-over of batches, with workers busy {} of the time: raise batch_size, or "
      "prefetch_batches to {}.",
      percent_text(working), 2 * result.options.prefetch_batches);
}

std::string verdict_on_speed(const BenchResult& result) {
  const std::optional<double> fed = result.fed_ratio();
  if (!fed) return verdict_on_slow_loader(result);
  const std::string speed = percent_text(std::min(*fed, 1.0));
  if (*fed >= kWellFed) {
    return fmt::format("The loader keeps up: the step runs at {} of its full speed.", speed);
  }
  // Waiting explains the loss, unless the step itself has become slower by more.
  if (result.wait_fraction() >= std::max(kNoticeableWait, (1 - *fed) / 3)) {
    return verdict_on_slow_loader(result);
  }
  const char* cause = "the workers share its cores: lower num_workers";
  if (result.stats.offloaded_samples > 0) {
    cause = result.options.decode == Decode::gpu
                ? "decoding shares its GPU: set decode to auto, so that idle cores help"
                : "decoding shares its GPU: with more cores, num_workers can take that over";
  } else if (result.stats.workers < result.usable_cpus) {
    cause = "no setting is the cause: its own speed varies, so measure for longer";
  }
  return fmt::format("The step hardly waits, but runs at {} of its full speed, and {}.", speed,
                     cause);
}

}  // namespace

std::string verdict_on(const BenchResult& result) {
  std::string verdict = verdict_on_speed(result);
  if (result.gpu && !result.gpu->throttle_reasons.empty()) {
    verdict +=
        fmt::format(" The GPU was throttled: {}.", joined(result.gpu->throttle_reasons, ", "));
  }
  return verdict;
}

}  // namespace pinfeed::detail
