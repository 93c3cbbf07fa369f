#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <span>
#include <utility>
#include <vector>

#include <pinfeed/detail/object.hpp>

// An object is cached in files of up to 4 MiB of its bytes. Each has:
//
//   256 bytes       "pinfeed cache 2\nSIZE\nVERSION\n", then zeros
//   4 bytes a block a checksum of the block, seeded with the URL, size, version and offset
//   the blocks      of 512 bytes, with holes where nothing was stored
//
// A block is there if its checksum fits. So writers need no lock and no order, and whatever a kill,
// a full disk, damage or another version leaves behind is only a miss.

namespace pinfeed::storage {

class CacheFolder;

/// As in tar, so a member costs no byte beyond its own.
inline constexpr std::uint64_t kCacheBlockBytes = 512;

/// The start and the end of the blocks that hold a range.
inline std::pair<std::uint64_t, std::uint64_t> whole_blocks(const Object& object,
                                                            std::uint64_t first,
                                                            std::uint64_t end) {
  return {first / kCacheBlockBytes * kCacheBlockBytes,
          std::min(object.size_bytes,
                   (end + kCacheBlockBytes - 1) / kCacheBlockBytes * kCacheBlockBytes)};
}

/// Whether anybody will read the block at an offset. An empty one stands for all blocks.
using BlockFilter = std::function<bool(std::uint64_t offset)>;

/// While it lives, other processes wait before they download the same blocks.
class DownloadTurn {
 public:
  DownloadTurn() = default;
  /// Waits for its turn, but not for ever, since the other process may be stopped.
  DownloadTurn(CacheFolder& folder, const Object& object, std::int64_t first, std::int64_t count);
  DownloadTurn(const DownloadTurn&) = delete;
  DownloadTurn& operator=(const DownloadTurn&) = delete;
  ~DownloadTurn();

 private:
  bool set_lock(short type) const noexcept;

  int descriptor_ = -1;
  std::int64_t first_ = 0;
  std::int64_t count_ = 0;
};

/// One version of a remote object in the disk cache. Ranges are made of whole_blocks(). An object
/// without a strong version is never cached, since nothing would tell when it changes.
class CachedObject {
 public:
  /// `object` outlives this.
  explicit CachedObject(const Object& object);

  /// `object` with the size and version under which it was last stored, if it was.
  static Object last_seen(Object object);

  /// Fills the wanted blocks of `destination` up to the first part that is missing, and returns
  /// that.
  std::span<std::byte> load(std::uint64_t offset, std::span<std::byte> destination,
                            const BlockFilter& is_wanted = {}) const;
  /// Does nothing if there is no room.
  void store(std::uint64_t offset, std::span<const std::byte> bytes) const;
  DownloadTurn wait_for_turn(std::uint64_t offset, std::uint64_t size_bytes) const;

 private:
  /// What lies of a range in one file.
  struct Part;

  Part part_at(std::uint64_t offset, std::uint64_t most_bytes) const;
  std::vector<std::uint32_t> checksums_of(std::uint64_t offset,
                                          std::span<const std::byte> bytes) const;

  const Object* object_;
  std::string header_;
  CacheFolder* folder_;
  std::uint64_t name_;
  std::uint64_t seed_;
};

}  // namespace pinfeed::storage
