#pragma once

#include <atomic>
#include <cstring>
#include <memory>
#include <optional>
#include <string_view>

#include <pinfeed/detail/object.hpp>
#include <pinfeed/detail/shared_mapping.hpp>
#include <pinfeed/detail/shared_table.hpp>

namespace pinfeed::storage {

class NodeFile;

/// Where some bytes are in a MemoryCache. They are aligned to 128 bytes, and padded to that.
struct CachedBytes {
  std::uint64_t offset = 0;
  std::uint64_t size_bytes = 0;
};

/// One loader's hold on the memory that a node's ranks fill with files. Nothing is ever evicted,
/// since a shuffled epoch reads everything once. Make it before forking the workers, with
/// make_process_owned. Thread-safe.
class MemoryCache {
 public:
  /// Loaders of one user with the same `data_name` and budget share the memory. Throws Error.
  MemoryCache(std::uint64_t data_name, std::size_t budget_bytes);
  MemoryCache(const MemoryCache&) = delete;
  MemoryCache& operator=(const MemoryCache&) = delete;
  ~MemoryCache();

  /// From now on a forked child lets go of the memory, so that it cannot keep that alive.
  void keep_from_later_children() noexcept { is_for_children_ = false; }

  /// Names the bytes that are at `offset` of the object now. It looks at a local file for that.
  /// Nothing if there is no such file.
  std::optional<CacheKey> identify(const Object& object, std::uint64_t offset) const;
  std::optional<CachedBytes> find(const CacheKey& key) const noexcept;
  bool has_room(std::size_t size_bytes) const noexcept;
  std::optional<CachedBytes> add(const CacheKey& key, std::span<const std::byte> bytes) const;
  void read(CachedBytes cached, std::span<std::byte> destination) const;

  /// What this loader's workers have found out about a place, so that they look at each only once.
  /// `kind` tells the notes of different readers apart.
  static CacheKey place_key(std::string_view path, std::uint64_t offset,
                            std::uint64_t kind) noexcept;
  template <class Note>
  const Note* recall(const CacheKey& place) const noexcept {
    return static_cast<const Note*>(notes_.find(place));
  }
  template <class Note>
  void note(const CacheKey& place, const Note& value) const noexcept {
    notes_.add(place, std::as_bytes(std::span(&value, 1)));
  }

  void count_hit() const noexcept { ++std::atomic_ref(own().hits); }
  std::size_t hits() const noexcept { return std::atomic_ref(own().hits); }
  std::size_t used_bytes() const noexcept;
  /// Whether this loader has had to leave a file out.
  bool is_full() const noexcept { return std::atomic_ref(own().is_full); }

  /// Maps the bytes that the offsets count, for this process alone.
  SharedMapping map() const;

 private:
  struct OwnCounts {
    std::size_t hits;
    bool is_full;
  };

  OwnCounts& own() const noexcept {
    return *reinterpret_cast<OwnCounts*>(own_memory_.bytes().data());
  }
  std::atomic_ref<std::uint64_t> taken_bytes() const noexcept;
  void watch_forks();

  std::size_t budget_bytes_;
  /// The file has the index, and then the bytes.
  std::size_t index_bytes_;
  std::unique_ptr<NodeFile> file_;
  SharedMapping index_memory_;
  SharedTable index_;
  SharedMapping own_memory_;
  SharedTable notes_;
  /// The version of an object that tells none, which no other loader can then take for its own.
  std::uint64_t own_version_;
  std::atomic<bool> is_for_children_ = true;
};

}  // namespace pinfeed::storage
