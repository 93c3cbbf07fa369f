#include "verdict.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/detail/settings.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/sampler.hpp>

#include "words.hpp"

namespace pinfeed::detail {
namespace {

constexpr double kWellFed = 0.97;
constexpr double kNoticeableWait = 0.03;
/// A part that is busy for this share of the time holds the others up, as batches are uneven.
constexpr double kSaturated = 0.7;
/// Pinning makes copies several times as fast, so it pays long before they are the limit.
constexpr double kWorthPinning = 0.3;
/// Of the workers' time. With reads far enough ahead, they would not wait at all.
constexpr double kNetworkBound = 0.25;

double share_of_run(const LoaderStats& stats, double seconds) {
  return stats.elapsed_seconds > 0 ? seconds / stats.elapsed_seconds : 0;
}

struct Finding {
  std::string cause;
  std::string remedy;
  /// Whether the remedy is a setting that tune tries.
  bool is_tuned = false;
};
constexpr bool kTuned = true;

bool is_data_loader(Audience audience) {
  return audience == Audience::native_data_loader || audience == Audience::python_dataset;
}

Finding finding_on_python(const LoaderStats& stats, const std::string& cores) {
  const bool collates = stats.transform_seconds > stats.decode_seconds;
  const double seconds = collates ? stats.transform_seconds : stats.decode_seconds;
  return {fmt::format("Limited by {} in Python on {}, {} of the workers' time",
                      collates ? "collating" : "fetching", cores,
                      percent_text(seconds / stats.worker_seconds)),
          collates ? "use more cores, or a cheaper collate_fn"
                   : "use more cores, or do less per sample"};
}

std::string remedy_for_reading(const BenchResult& result, Audience audience) {
  const std::string more_workers =
      fmt::format("if the storage is slow, raise num_workers to {}", 2 * result.stats.workers);
  if (result.options.device == "cpu" || audience == Audience::python_dataset) {
    return more_workers + "; if the files are cached, only more cores help";
  }
  if (result.options.cache_bytes > 0) {
    return "measure after the first epoch, and raise cache_bytes until it holds all the images; " +
           more_workers;
  }
  return fmt::format("for images, {} cache_bytes, so that the GPU reads later epochs by itself; {}",
                     is_data_loader(audience) ? "use pinfeed.Loader with" : "set", more_workers);
}

/// Any depth that the user names stops the loader from going deeper by itself.
std::size_t advised_depth(const BenchResult& result, Audience audience) {
  const bool may_deepen = result.options.device != "cpu" && audience != Audience::python_dataset;
  return std::max(2 * result.options.prefetch_batches,
                  may_deepen ? deepest_default_prefetch(result.options.batch_size) : 0);
}

Finding finding_on_busy_workers(const BenchResult& result, Audience audience) {
  const LoaderStats& stats = result.stats;
  const std::string workers = counted(stats.workers, "worker");
  const std::string cores = counted(result.usable_cpus, "core");
  if (stats.workers < result.usable_cpus) {
    return {fmt::format("Limited by {}, with {} to use", workers, cores),
            fmt::format("raise num_workers to {}", result.usable_cpus), kTuned};
  }
  const double read_share = stats.read_seconds / stats.worker_seconds;
  if (read_share > 0.5) {
    return {fmt::format("Limited by reading, {} of the workers' time", percent_text(read_share)),
            remedy_for_reading(result, audience)};
  }
  if (audience == Audience::python_dataset) return finding_on_python(stats, cores);
  if (stats.decode_seconds <= 0.25 * stats.worker_seconds) {
    return {fmt::format("Limited by the CPU, with {} busy on {}", workers, cores),
            "use more cores, or do less per sample"};
  }
  const std::string cause = "Limited by decoding on " + cores;
  if (result.options.device == "cpu") {
    return {cause, audience == Audience::general ? "use more cores, or a GPU with device=cuda"
                                                 : "use more cores, or a GPU with device='cuda'"};
  }
  if (result.options.decode == Decode::cpu) {
    return {cause, "set decode to auto, so that the GPU helps", kTuned};
  }
  return {cause, stats.decoded.video > 0
                     ? "use more cores, or store videos in a codec that this GPU decodes"
                     : "use more cores, or store baseline JPEGs or PNGs without interlacing, which "
                       "the GPU decodes"};
}

Finding finding_on_network(const BenchResult& result) {
  const LoaderStats& stats = result.stats;
  // Below this, a request's time is mostly the wait for its first byte.
  constexpr std::size_t kSmallRequestBytes = std::size_t{512} << 10;
  if (stats.disk_cache_hit_bytes > 10 * stats.fetched_bytes &&
      stats.network_seconds < stats.network_wait_seconds) {
    return {fmt::format("Limited by the disk cache, which served {}",
                        format_bytes(stats.disk_cache_hit_bytes)),
            "set PINFEED_CACHE to a faster disk"};
  }
  const std::string cause =
      fmt::format("Limited by the network, with {}, and {} from the disk cache",
                  network_text(stats), format_bytes(stats.disk_cache_hit_bytes));
  if (stats.fetched_bytes < kSmallRequestBytes * stats.network_requests) {
    const auto& sampler = result.options.sampler;
    if (sampler && sampler->block_layout().lanes > 0)
      return {cause, "raise PINFEED_CONNECTIONS or, for shards and arrays, block_samples"};
    return {cause, "read shards with the block shuffle, or raise PINFEED_CONNECTIONS"};
  }
  return {
      cause,
      "raise PINFEED_CONNECTIONS, or PINFEED_CACHE_BYTES so that later epochs come from the disk"};
}

Finding finding_on_slow_loader(const BenchResult& result, Audience audience) {
  const LoaderStats& stats = result.stats;
  if (stats.network_wait_seconds > kNetworkBound * stats.worker_seconds)
    return finding_on_network(result);
  const double copying = share_of_run(stats, stats.copy_seconds);
  if (!stats.ring_is_pinned && copying > kWorthPinning) {
    const std::string cause = fmt::format("Limited by copies from pageable memory, {} of the time",
                                          percent_text(std::min(copying, 1.0)));
    if (result.options.pin_memory == true) {
      return {cause, "this system refused to pin the ring, so send a smaller dtype"};
    }
    return {cause, "turn pin_memory on", kTuned};
  }
  if (stats.workers == 0) {
    return {"Limited by loading on the calling thread",
            fmt::format("raise num_workers to {}", result.usable_cpus), kTuned};
  }
  const double working = share_of_run(stats, stats.worker_seconds) / stats.workers;
  const double staging = share_of_run(stats, stats.device_stage_seconds);
  const std::string more_batches =
      fmt::format("{} to {}", is_data_loader(audience) ? "prefetch_factor" : "prefetch_batches",
                  advised_depth(result, audience));
  // Stages overlap on several streams, so their share may pass 1 and cannot be ranked with these.
  if (copying > kSaturated && copying > working) {
    return {fmt::format("Limited by the bus, at {:.1f} GB/s",
                        share_of_run(stats, static_cast<double>(stats.copied_bytes)) / 1e9),
            "send fewer bytes, as with a smaller dtype"};
  }
  if (working > kSaturated) return finding_on_busy_workers(result, audience);
  if (staging > kSaturated) {
    return {"Limited by the GPU's decoding and device stages",
            fmt::format("raise {}, so that more of them overlap", more_batches)};
  }
  return {fmt::format("Limited by the hand-over of batches, with workers busy {} of the time",
                      percent_text(working)),
          fmt::format("raise batch_size, or {}", more_batches)};
}

Finding finding_on_speed(const BenchResult& result, Audience audience) {
  const std::optional<double> fed = result.fed_ratio();
  if (!fed) return finding_on_slow_loader(result, audience);
  const std::string speed = percent_text(std::min(*fed, 1.0));
  if (*fed >= kWellFed) {
    return {"The loader keeps up", fmt::format("the step runs at {} of its full speed", speed)};
  }
  // Waiting explains the loss, unless the step itself has become slower by more.
  if (result.wait_fraction() >= std::max(kNoticeableWait, (1 - *fed) / 3)) {
    return finding_on_slow_loader(result, audience);
  }
  const std::string start =
      fmt::format("The step hardly waits, but runs at {} of its full speed, and ", speed);
  if (result.stats.offloaded_samples > 0) {
    if (is_data_loader(audience)) {
      return {start + "decoding shares its GPU",
              "if cores are idle, try pinfeed.Loader with decode='cpu'"};
    }
    return {start + "decoding shares its GPU", "if cores are idle, set decode to cpu", kTuned};
  }
  if (result.stats.workers < result.usable_cpus) {
    return {start + "no setting is the cause", "its own speed varies, so measure for longer"};
  }
  return {start + "the workers share its cores", "lower num_workers", kTuned};
}

}  // namespace

std::string verdict_on(const BenchResult& result, Remedies remedies, Audience audience) {
  const Finding finding = finding_on_speed(result, audience);
  std::string verdict = finding.cause;
  if (remedies == Remedies::all || !finding.is_tuned) verdict += ": " + finding.remedy;
  verdict += '.';
  if (result.gpu && !result.gpu->throttle_reasons.empty()) {
    verdict +=
        fmt::format(" The GPU was throttled: {}.", joined(result.gpu->throttle_reasons, ", "));
  }
  return verdict;
}

std::string verdict_for(const BenchResult& result, Audience audience) {
  return verdict_on(result, Remedies::all, audience);
}

}  // namespace pinfeed::detail
