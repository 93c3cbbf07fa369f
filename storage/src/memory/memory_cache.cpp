#include <pinfeed/detail/memory_cache.hpp>

#include <pthread.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <filesystem>
#include <mutex>
#include <random>
#include <vector>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/url.hpp>

#include "memory/node_file.hpp"

namespace pinfeed::storage {
namespace {

/// Part of the name, so that releases that lay the memory out differently never share it.
constexpr int kMemoryCacheVersion = 1;
/// A GPU reads the host's memory in lines of this size. The first line of each table holds counts.
constexpr std::size_t kLineBytes = 128;

constexpr std::size_t rounded_up(std::size_t bytes, std::size_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

/// For files of 16 KB. Smaller ones make the chains longer.
std::size_t bucket_count(std::size_t budget_bytes) { return budget_bytes / 16384 + 1; }

/// Room for the records of files of 1 KB, in whole pages of any size. Only what is used takes
/// memory.
std::size_t table_bytes(std::size_t budget_bytes, std::size_t record_bytes) {
  return rounded_up(budget_bytes / 1024 * record_bytes + 65536, std::size_t{2} << 20);
}

std::unique_ptr<NodeFile> open_cache_file(std::uint64_t data_name, std::size_t budget_bytes,
                                          std::size_t index_bytes) {
  const auto [limit_bytes, free_bytes] = detail::usable_memory();
  if (budget_bytes >= limit_bytes) {
    detail::fail(
        "cache_bytes is {}, and this machine or this job's cgroup has only {} of memory.\n  Lower "
        "it. A cache that holds a part of the data still helps.",
        detail::format_bytes(budget_bytes), detail::format_bytes(limit_bytes));
  }
  auto file = std::make_unique<NodeFile>(
      fmt::format("pinfeed-cache-{}-{:x}-{}", kMemoryCacheVersion, data_name, budget_bytes),
      index_bytes + budget_bytes);
  if (!file->was_joined() && budget_bytes > free_bytes) {
    detail::report(LogLevel::warning,
                   "cache_bytes is {}, but only about {} of memory are free. The kernel may end "
                   "this job as the cache fills: lower it.",
                   detail::format_bytes(budget_bytes), detail::format_bytes(free_bytes));
  }
  return file;
}

/// Two hashes that share no arithmetic.
CacheKey key_of(std::string_view text, std::uint64_t first, std::uint64_t second) noexcept {
  const auto mix = [](std::uint64_t x) {
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    x = (x ^ x >> 32) * 0xd6e8feb86659fd93;
    return x ^ x >> 32;
  };
  std::uint64_t other = mix(mix(second) + first) + text.size();
  for (std::size_t at = 0; at < text.size(); at += sizeof other) {
    std::uint64_t word = 0;
    text.copy(reinterpret_cast<char*>(&word), sizeof word, at);
    other = mix(other) + word;
  }
  return {mix(mix(std::hash<std::string_view>()(text) + first) + second), mix(other)};
}

std::mutex live_caches_mutex;
std::vector<MemoryCache*> live_caches;

}  // namespace

MemoryCache::MemoryCache(std::uint64_t data_name, std::size_t budget_bytes)
    : budget_bytes_(budget_bytes),
      index_bytes_(table_bytes(budget_bytes, 40)),
      file_(open_cache_file(data_name, budget_bytes, index_bytes_)),
      index_memory_(index_bytes_, file_->descriptor()),
      index_(index_memory_.bytes().subspan(kLineBytes), bucket_count(budget_bytes)),
      own_memory_(table_bytes(budget_bytes, 200)),
      notes_(own_memory_.bytes().subspan(kLineBytes), bucket_count(budget_bytes)),
      own_version_(std::uint64_t{std::random_device()()} << 32 | std::random_device()()) {
  watch_forks();
}

MemoryCache::~MemoryCache() {
  const std::lock_guard lock(live_caches_mutex);
  std::erase(live_caches, this);
}

void MemoryCache::watch_forks() {
  const auto in_child = [] {
    for (MemoryCache* cache : live_caches) {
      cache->file_->close_in_child(cache->is_for_children_);
      if (!cache->is_for_children_) cache->index_memory_ = SharedMapping();
    }
    live_caches.clear();
    live_caches_mutex.unlock();
  };
  [[maybe_unused]] static const int registered = pthread_atfork(
      [] { live_caches_mutex.lock(); }, [] { live_caches_mutex.unlock(); }, in_child);
  const std::lock_guard lock(live_caches_mutex);
  live_caches.push_back(this);
}

CacheKey MemoryCache::place_key(std::string_view path, std::uint64_t offset,
                                std::uint64_t kind) noexcept {
  return key_of(path, offset, kind);
}

std::optional<CacheKey> MemoryCache::identify(const Object& object, std::uint64_t offset) const {
  if (is_url(object.path)) {
    return key_of(object.path + '\n' + object.version, offset,
                  object.version.empty() ? own_version_ : object.size_bytes);
  }
  struct stat file {};
  if (stat(object.path.c_str(), &file) != 0) return std::nullopt;
  // Tools that copy can keep a file's time of modification, but not its time of change.
  return key_of(
      fmt::format("{}\n{} {} {}.{} {}.{}", std::filesystem::absolute(object.path).native(),
                  file.st_dev, file.st_ino, file.st_mtim.tv_sec, file.st_mtim.tv_nsec,
                  file.st_ctim.tv_sec, file.st_ctim.tv_nsec),
      offset, file.st_size);
}

std::optional<CachedBytes> MemoryCache::find(const CacheKey& key) const noexcept {
  const void* found = index_.find(key);
  return found != nullptr ? std::optional(*static_cast<const CachedBytes*>(found)) : std::nullopt;
}

std::atomic_ref<std::uint64_t> MemoryCache::taken_bytes() const noexcept {
  return std::atomic_ref(*reinterpret_cast<std::uint64_t*>(index_memory_.bytes().data()));
}

std::size_t MemoryCache::used_bytes() const noexcept { return taken_bytes(); }

bool MemoryCache::has_room(std::size_t size_bytes) const noexcept {
  if (used_bytes() + rounded_up(size_bytes, kLineBytes) <= budget_bytes_) return true;
  if (!is_full()) std::atomic_ref(own().is_full).store(true);
  return false;
}

std::optional<CachedBytes> MemoryCache::add(const CacheKey& key,
                                            std::span<const std::byte> bytes) const {
  const std::size_t length = rounded_up(bytes.size(), kLineBytes);
  CachedBytes cached{used_bytes(), bytes.size()};
  do {
    if (cached.offset + length > budget_bytes_) return std::nullopt;
  } while (!taken_bytes().compare_exchange_weak(cached.offset, cached.offset + length));

  // Writes to one file wait for each other, and a lasting mapping would cost each worker its page
  // tables.
  const std::size_t into_page = cached.offset % getpagesize();
  const SharedMapping pages(into_page + length, file_->descriptor(),
                            index_bytes_ + cached.offset - into_page, MAP_POPULATE);
  std::copy(bytes.begin(), bytes.end(), &pages.bytes()[into_page]);
  index_.add(key, std::as_bytes(std::span(&cached, 1)));
  return cached;
}

void MemoryCache::read(CachedBytes cached, std::span<std::byte> destination) const {
  for (std::size_t done = 0; done < destination.size();) {
    const ssize_t got = pread(file_->descriptor(), &destination[done], destination.size() - done,
                              static_cast<off_t>(index_bytes_ + cached.offset + done));
    if (got > 0) {
      done += got;
    } else if (got == 0 || errno != EINTR) {
      detail::fail("the memory cache cannot be read: {}.", detail::errno_text(errno));
    }
  }
}

SharedMapping MemoryCache::map() const {
  SharedMapping mapping(budget_bytes_, file_->descriptor(), index_bytes_);
  madvise(mapping.bytes().data(), budget_bytes_, MADV_DONTFORK);
  return mapping;
}

}  // namespace pinfeed::storage
