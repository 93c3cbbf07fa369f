#include <pinfeed/detail/loader_memory.hpp>

#include <pthread.h>

#include <algorithm>
#include <chrono>
#include <utility>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/detail/thread.hpp>

namespace pinfeed::detail {
namespace {

/// The kernel cannot drop pinned pages, so files get no more than this part of the free memory.
constexpr std::size_t kFreeMemoryPerPinnedByte = 4;
constexpr std::chrono::milliseconds kFillCheck{20};

}  // namespace

LoaderMemory::LoaderMemory(const LoaderOptions& options, Device device, std::uint64_t data_name)
    : cache_bytes_(options.cache_bytes),
      device_(device),
      pins_(device.is_cuda() && options.pin_memory == true),
      data_name_(data_name) {
  if (device.is_cuda() && options.decode == Decode::automatic)
    spare_share_ = std::make_shared<SpareShare>();
}

LoaderMemory::~LoaderMemory() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  stop_.notify_all();
  if (pinner_.joinable()) pinner_.join();
}

std::shared_ptr<const storage::MemoryCache> LoaderMemory::cache() {
  if (!cache_ && cache_bytes_ > 0)
    cache_ = make_process_owned<storage::MemoryCache>(data_name_, cache_bytes_);
  return cache_;
}

std::shared_ptr<const PinnedRegion> LoaderMemory::pinned_cache() {
  if (!pinned_cache_ && pins_ && cache()) {
    pinned_cache_ = make_process_owned<PinnedRegion>(
        cache_->map(), false, [cache = cache_] { return cache->used_bytes(); });
  }
  return pinned_cache_;
}

std::shared_ptr<const PinnedRegion> LoaderMemory::pin_file(std::span<const std::byte> mapping) {
  if (const auto known = files_.find(mapping.data()); known != files_.end()) return known->second;
  if (!pins_ ||
      file_bytes_ + mapping.size() > usable_memory().free_bytes / kFreeMemoryPerPinnedByte)
    return nullptr;
  // CUDA pins an address only once, and other loaders may have the same mapping.
  storage::SharedMapping alias = storage::SharedMapping::alias_of(mapping);
  if (alias.bytes().empty()) return nullptr;
  file_bytes_ += mapping.size();
  return files_[mapping.data()] =
             make_process_owned<PinnedRegion>(std::move(alias), true, [] { return SIZE_MAX; });
}

void LoaderMemory::start() {
  if (cache_) {
    cache_->keep_from_later_children();
  } else if (cache_bytes_ > 0) {
    log(LogLevel::warning,
        "cache_bytes has no effect here. It keeps the files of image folders and shards, and those "
        "of ImagePipeline::load_file().");
  }
  std::vector<std::shared_ptr<PinnedRegion>> regions;
  if (pinned_cache_) regions.push_back(pinned_cache_);
  for (const auto& [start, region] : files_) regions.push_back(region);
  if (regions.empty()) return;
  pinner_ = start_thread("pin memory", &LoaderMemory::pin_regions, this, gpu(device_),
                         std::move(regions));
}

void LoaderMemory::pin_regions(const std::shared_ptr<Gpu>& gpu,
                               std::vector<std::shared_ptr<PinnedRegion>> regions) try {
  pthread_setname_np(pthread_self(), "pinfeed-pin");
  gpu->driver().adopt_thread();
  for (std::size_t next = 0, waiting = 0; !regions.empty();) {
    next %= regions.size();
    const PinnedRegion::Progress progress = regions[next]->pin_next_chunk(gpu);
    waiting = progress == PinnedRegion::Progress::waits ? waiting + 1 : 0;
    if (progress == PinnedRegion::Progress::done)
      std::erase(regions, std::shared_ptr(regions[next]));
    ++next;
    std::unique_lock lock(mutex_);
    if (waiting >= regions.size() && waiting > 0)
      stop_.wait_for(lock, kFillCheck, [this] { return stopping_; });
    if (stopping_) return;
  }
} catch (const std::exception& error) {
  detail::report(
      LogLevel::info,
      "the GPU cannot read this data by itself, so the workers copy it, which takes more cores: {}",
      error.what());
}

void LoaderMemory::report() {
  if (!cache_ || !cache_->is_full() || std::exchange(has_said_full_, true)) return;
  detail::report(LogLevel::info,
                 "the memory cache is full at {}, so the other files are read in every epoch. To "
                 "keep them all, raise cache_bytes.",
                 format_bytes(cache_->used_bytes()));
}

void LoaderMemory::add_to(LoaderStats& stats) const {
  if (!cache_) return;
  stats.memory_cache_hits = cache_->hits();
  stats.memory_cache_bytes = cache_->used_bytes();
}

}  // namespace pinfeed::detail
