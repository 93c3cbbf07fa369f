#include <pinfeed/detail/settings.hpp>

#include <fmt/core.h>
#include <unistd.h>

#include <algorithm>

#include <pinfeed/detail/gpu_monitor.hpp>
#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/launcher.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::detail {
namespace {

/// Past this, more workers for one GPU only add processes.
constexpr int kMostAutomaticWorkers = 32;
constexpr int kMostWorkers = 1024;
constexpr std::size_t kMostPrefetchBatches = 4096;

void require(bool holds, const std::string& complaint) {
  if (!holds) throw Error(complaint);
}

/// Several ranks would read the same data, and nothing would show it.
void refuse_more_ranks(int world_size) {
  const auto hint = hint_of_more_ranks(world_size);
  if (!hint) return;
  const std::string outcome = world_size == 1
                                  ? "this process reads all the data"
                                  : fmt::format("only {} ranks share the data", world_size);
  const auto launched = launched_rank();
  const std::string found = launched ? fmt::format("{} is {}", launched->source, world_size)
                            : hint->is_of_outer_job
                                ? "this is the interactive shell of srun --pty"
                                : "no launcher has set both a rank and a world size";
  if (!hint->is_of_outer_job) {
    throw Error(
        fmt::format("{}, but {}, so several ranks would read the same samples.\n  If there are "
                    "more ranks, set RANK and "
                    "WORLD_SIZE, or pass {} and {}. If it is right that {}, set {} to {}.",
                    hint->text, found, option("rank"), option("world_size"), outcome,
                    option("world_size"), world_size));
  }
  log(LogLevel::warning, fmt::format("{}, but {}, so {}. To hide this, set {} to {}.", hint->text,
                                     found, outcome, option("world_size"), world_size));
}

void settle_shard(LoaderOptions& options) {
  const std::optional<LaunchedRank> launched = launched_rank();
  const LaunchedRank found = launched.value_or(LaunchedRank{});
  const int world_size = options.world_size.value_or(found.world_size);
  require(world_size >= 1, fmt::format("world_size is {}. It must be at least 1.", world_size));
  require(world_size == 1 || launched || !options.rank.is_automatic(),
          fmt::format("world_size is {}, but no rank is given or in the environment. Set rank.",
                      world_size));
  const int rank = options.rank.value_or(world_size > 1 ? found.rank : 0);
  require(rank >= 0 && rank < world_size,
          fmt::format("rank is {}, but world_size is {}. Ranks count from 0 to world_size - 1.",
                      rank, world_size));
  if (options.world_size.is_automatic()) refuse_more_ranks(world_size);
  if (options.world_size.is_automatic() && world_size > 1 && rank == 0) {
    log(LogLevel::info,
        fmt::format("sharing the data among {} ranks, as {} says. To read all of it, set "
                    "world_size to 1.",
                    world_size, found.source));
  }
  options.rank = rank;
  options.world_size = world_size;
}

void settle_workers(LoaderOptions& options) {
  if (options.num_workers.is_automatic()) {
    options.num_workers = automatic_worker_count();
    return;
  }
  const int workers = options.num_workers.value_or(0);
  require(workers >= 0 && workers <= kMostWorkers,
          fmt::format("num_workers is {}. Use 0 to {}, or {}.", workers, kMostWorkers,
                      spelled({"automatic", "'auto'", "auto"})));
  // Up to this many more can pay, where samples wait for a disk or a network.
  if (workers <= 8) return;
  if (const int cores = cpu_limits().usable(); workers > 4 * cores) {
    log(LogLevel::warning,
        fmt::format("num_workers is {}, but affinity and CPU quota leave this process {} core{}. "
                    "Unless samples mostly wait for storage, {} is faster.",
                    workers, cores, cores == 1 ? "" : "s", automatic_worker_count()));
  }
}

void settle_device(LoaderOptions& options) {
  const Device device = Device::choose(options.device);
  require(device.is_cuda() || options.decode != Decode::gpu,
          fmt::format("decode is gpu, but the device is the CPU. Use {}, or {}.",
                      option("device", "cuda"), option("decode", "auto")));
  options.device = device.name();
  options.pin_memory = options.pin_memory.value_or(device.is_cuda());
  if (options.pin_memory == true && cuda_device_count() == 0) {
    log(LogLevel::info, "pin_memory has no effect, since " + why_no_gpu());
    options.pin_memory = false;
  }
}

}  // namespace

std::size_t deepest_default_prefetch(std::size_t batch_size) {
  // At full speed a photo is on its way for 6 ms, in which an H200 decodes this many.
  constexpr std::size_t kRowsInFlight = 2048;
  constexpr std::size_t kMostBatches = 128;
  return std::clamp(kRowsInFlight / batch_size, kDeepestUnsharedPrefetch, kMostBatches);
}

int cores_of_rank(int own, int machine, std::optional<int> torchrun, int ranks) {
  // torchrun's ranks share its cores, whether or not --numa-binding has given each a part.
  if (torchrun) return std::min(own, std::max(own, *torchrun) / ranks);
  // A launcher that binds each rank to its own cores has shared them out already.
  return own * ranks <= machine ? own : own / ranks;
}

int automatic_worker_count() {
  const int ranks = ranks_on_node();
  std::optional<int> torchrun;
  if (integer_variable("LOCAL_WORLD_SIZE")) torchrun = affinity_count(getppid());
  const auto machine = static_cast<int>(sysconf(_SC_NPROCESSORS_ONLN));
  CpuLimits share = cpu_limits();
  share.affinity = cores_of_rank(share.affinity, machine, torchrun, ranks);
  if (share.quota) *share.quota /= ranks;
  return std::min(share.usable(), kMostAutomaticWorkers);
}

LoaderOptions settle_options(LoaderOptions options) {
  require(options.batch_size > 0, "batch_size is 0. It must be at least 1.");
  require(options.prefetch_batches > 0 && options.prefetch_batches <= kMostPrefetchBatches,
          fmt::format("prefetch_batches is {}. Use 1 to {}.", options.prefetch_batches,
                      kMostPrefetchBatches));
  require(options.timeout.count() >= 0,
          fmt::format("timeout is {} s. Use a positive time, or 0 for no limit.",
                      options.timeout.count()));
  require(!(options.shuffle && options.sampler),
          "both shuffle and a sampler are set. The sampler chooses the order: leave shuffle off.");
  settle_shard(options);
  settle_workers(options);
  settle_device(options);
  return options;
}

}  // namespace pinfeed::detail
