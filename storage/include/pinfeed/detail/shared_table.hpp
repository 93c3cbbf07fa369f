#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>

namespace pinfeed::storage {

/// Long enough that two names never get the same one by accident.
using CacheKey = std::array<std::uint64_t, 2>;

/// A hash table in memory that processes share, to which records are only ever added. It takes no
/// lock, and a record appears in one step, so a process may be killed at any moment.
class SharedTable {
 public:
  /// `memory` is zero at first, and has room for more than the buckets.
  SharedTable(std::span<std::byte> memory, std::size_t bucket_count) noexcept
      : words_(reinterpret_cast<std::uint64_t*>(memory.data()), memory.size() / 8),
        bucket_count_(bucket_count) {}

  /// The record's value, aligned to 8 bytes, or null.
  const void* find(const CacheKey& key) const noexcept;
  /// False if there is no room.
  bool add(const CacheKey& key, std::span<const std::byte> value) const noexcept;

 private:
  /// The count of the records' words, the buckets, and then the records: next, key, value.
  std::span<std::uint64_t> words_;
  std::size_t bucket_count_;
};

}  // namespace pinfeed::storage
