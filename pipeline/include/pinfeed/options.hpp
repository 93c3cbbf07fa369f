#pragma once

#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include <pinfeed/device.hpp>

namespace pinfeed {

class Sampler;
namespace detail {
class FieldAllocator;
}

/// The type of `automatic`.
struct Automatic {};
/// Leaves a setting to the loader.
inline constexpr Automatic automatic{};

/// A setting that takes a value or pf::automatic.
template <std::integral T>
class OrAutomatic {
 public:
  constexpr OrAutomatic(Automatic /*tag*/ = {}) noexcept {}
  template <std::integral Value>
  constexpr OrAutomatic(Value value) noexcept : value_(static_cast<T>(value)) {}

  constexpr bool is_automatic() const noexcept { return !value_; }
  constexpr T value_or(T chosen) const noexcept { return value_.value_or(chosen); }
  friend constexpr bool operator==(const OrAutomatic&, const OrAutomatic&) = default;

 private:
  std::optional<T> value_;
};

/// Whether workers are forked processes or threads.
enum class WorkerMode { process, thread };

/// Where images are decoded, which never changes a pixel. Automatic is the GPU if the batches go to
/// one, except for the PNGs and clips that workers have time for.
enum class Decode { automatic, cpu, gpu };

/// What happens to the samples that do not divide equally among the ranks.
enum class Uneven {
  pad,    ///< the order wraps round until every rank has as many
  drop,   ///< they are left out
  exact,  ///< the first ranks get one more: every sample comes exactly once
};

/// What happens when /dev/shm cannot hold the ring.
enum class Shm {
  automatic,  ///< one warning, and the ring moves to a memfd
  strict,     ///< a SharedMemoryError
};

/// What happens to a sample that cannot be read.
enum class OnError {
  raise,
  skip,  ///< another sample takes the row, and the field `valid` is false there
};

/// The settings of a DataLoader. Designated initialisers must follow this order, so new fields are
/// added at the end.
struct LoaderOptions {
  /// The number of samples in a batch, on this rank.
  std::size_t batch_size = 1;
  /// Gives each epoch a new random order.
  bool shuffle = false;
  /// From 0 to 1024, where 0 loads on the calling thread. Automatic starts one worker for each core
  /// that this rank may use, at most 32, and lets unneeded ones sleep. For a stream it is 1.
  OrAutomatic<int> num_workers = automatic;
  /// Page-locks the batches' host memory, so that copies to the GPU are fast and asynchronous.
  /// Automatic pins when the device is a GPU. True on the CPU starts CUDA, to pin for your own
  /// copies.
  OrAutomatic<bool> pin_memory = automatic;
  /// Leaves out the last batch of an epoch if it is short.
  bool drop_last = false;
  /// How many batches all workers together prepare ahead, from 1 to 4096. The loader uses more if
  /// the batches are too small to keep the workers busy. A stream uses at least one more than it
  /// has workers.
  std::size_t prefetch_batches = 3;
  /// Determines the order and all augmentation. Give every rank the same seed.
  std::uint64_t seed = 0;
  /// Where batches are delivered: "cpu", "cuda", "cuda:N" or "auto". "auto" takes cuda:0 if there
  /// is a GPU, and logs its choice.
  std::string device = "cpu";
  /// The CUDA stream on which you use the batches.
  Stream stream = nullptr;
  /// Processes survive a crash in the data set. Threads need neither a fork nor /dev/shm.
  WorkerMode worker_mode = WorkerMode::process;
  /// Where JPEGs, PNGs and videos are decoded.
  Decode decode = Decode::automatic;
  /// The order of the samples, to use instead of `shuffle`.
  std::shared_ptr<Sampler> sampler = nullptr;
  /// This process's number in the job, from 0. Automatic reads the launcher's environment
  /// variables, and is 0 without them.
  OrAutomatic<int> rank = automatic;
  /// The number of ranks that divide the data. Automatic reads the launcher's environment
  /// variables, and is 1 without them.
  OrAutomatic<int> world_size = automatic;
  /// What to do with the samples that do not divide equally among the ranks.
  Uneven uneven = Uneven::pad;
  /// What to do if /dev/shm is too small for the prefetched batches.
  Shm shm = Shm::automatic;
  /// With `skip`, an unreadable sample is replaced by another, which is chosen by the seed, the
  /// epoch and the position. The first 10 skips are logged, and DataLoader::stats() counts all.
  OnError on_error = OnError::raise;
  /// The longest wait for one batch, after which a WorkerError names the stuck sample. It needs
  /// workers. Zero is no limit, and a long stall is then logged once.
  std::chrono::duration<double> timeout{0};
  /// The priority of the loader's own CUDA streams. Lower numbers run first.
  int stream_priority = 0;
  /// The most GPU memory for this loader's scratch space and batches, including those that you
  /// keep. Zero is no limit.
  std::size_t device_memory_limit_bytes = 0;
  /// Called on your thread every 50 ms while it waits for a batch. It may throw, to stop waiting.
  std::function<void()> on_wait = nullptr;
  /// A file in which to write a timeline for Perfetto, when the loader is destroyed.
  std::string trace_file{};
  /// Host memory for a cache of encoded image files, which a node's ranks share. It covers folders,
  /// lists, shards and ImagePipeline::load_file(). With a GPU and pin_memory, the filled part is
  /// pinned. Zero is no cache.
  std::size_t cache_bytes = 0;
  /// If prefetch_batches is 3 and the GPU waits for an indexed data set's device stages, the loader
  /// prepares up to 16 batches at once, within this much host and GPU memory. Of small batches of
  /// images it prepares up to 128, with 2,048 samples. It stays at 3 with zero, with Shm::strict
  /// and for remote data.
  std::size_t prefetch_bytes = std::size_t{1536} << 20;
  /// Leave it null. The Python package sets it, so that fields lie in PyTorch's memory.
  std::shared_ptr<detail::FieldAllocator> field_allocator = nullptr;
};

}  // namespace pinfeed
