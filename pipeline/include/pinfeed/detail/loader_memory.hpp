#pragma once

#include <atomic>
#include <condition_variable>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <thread>
#include <vector>

#include <pinfeed/detail/memory_cache.hpp>
#include <pinfeed/detail/spare_share.hpp>
#include <pinfeed/options.hpp>
#include <pinfeed/sample.hpp>
#include <pinfeed/stats.hpp>

namespace pinfeed::detail {

class Gpu;

/// Copies `from`. Integers narrower than `to`'s become int64, and may lie at the end of `to`.
void copy_widened(std::span<const std::byte> from, DType stored, std::span<std::byte> to) noexcept;

/// Host memory that a loader pins bit by bit, from its start, and that its GPU then reads by
/// itself.
class PinnedRegion {
 public:
  /// `filled_bytes` tells how much of it is worth pinning so far.
  PinnedRegion(storage::SharedMapping mapping, bool is_read_only,
               std::function<std::size_t()> filled_bytes);
  ~PinnedRegion();

  /// In a worker: makes a row's field these bytes, without touching them. For a fixed-size int64
  /// field they may be narrower integers. False, with nothing done, if the GPU cannot read them.
  bool lend(Sample& out, std::string_view field, std::size_t offset, std::size_t size_bytes,
            DType stored) const;

  enum class Progress { pinned_more, waits, done };
  /// Throws CudaError.
  Progress pin_next_chunk(const std::shared_ptr<Gpu>& gpu);

 private:
  std::atomic_ref<std::size_t> pinned_bytes() const noexcept;

  storage::SharedMapping mapping_;
  bool is_read_only_;
  std::function<std::size_t()> filled_bytes_;
  /// Holds pinned_bytes(), for the workers to see.
  storage::SharedMapping progress_{sizeof(std::size_t)};
  std::shared_ptr<Gpu> gpu_;
};

/// The memory besides the ring that a data set may ask its loader for, in prepare().
class LoaderMemory {
 public:
  /// `options` have been through settle_options(). `data_name` is the data set's fingerprint.
  LoaderMemory(const LoaderOptions& options, Device device, std::uint64_t data_name);
  LoaderMemory(const LoaderMemory&) = delete;
  LoaderMemory& operator=(const LoaderMemory&) = delete;
  ~LoaderMemory();

  /// Null without cache_bytes.
  std::shared_ptr<const storage::MemoryCache> cache();
  /// The cache's bytes. Null if the GPU is not to read them.
  std::shared_ptr<const PinnedRegion> pinned_cache();
  /// A shared mapping of a file, from its first page. Null if it is not to be pinned.
  std::shared_ptr<const PinnedRegion> pin_file(std::span<const std::byte> mapping);
  /// Null unless the loader has a GPU, and may choose where to decode.
  const std::shared_ptr<SpareShare>& spare_share() const noexcept { return spare_share_; }

  // For the loader.

  bool has_pinned_files() const noexcept { return !files_.empty(); }
  /// For a loader whose stages may read any field in the slot.
  void forget_pinned_files() noexcept { files_.clear(); }
  /// Once the workers have been forked.
  void start();
  /// Says once that the cache is full.
  void report();
  void add_to(LoaderStats& stats) const;

 private:
  void pin_regions(const std::shared_ptr<Gpu>& gpu,
                   std::vector<std::shared_ptr<PinnedRegion>> regions);

  std::size_t cache_bytes_;
  Device device_;
  bool pins_;
  std::uint64_t data_name_;
  std::shared_ptr<SpareShare> spare_share_;
  std::shared_ptr<storage::MemoryCache> cache_;
  std::shared_ptr<PinnedRegion> pinned_cache_;
  std::map<const std::byte*, std::shared_ptr<PinnedRegion>> files_;
  std::size_t file_bytes_ = 0;
  bool has_said_full_ = false;

  std::mutex mutex_;
  std::condition_variable stop_;
  bool stopping_ = false;
  std::thread pinner_;
};

}  // namespace pinfeed::detail
