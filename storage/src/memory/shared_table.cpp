#include <pinfeed/detail/shared_table.hpp>

#include <atomic>
#include <cstring>

namespace pinfeed::storage {

const void* SharedTable::find(const CacheKey& key) const noexcept {
  for (std::uint64_t at = std::atomic_ref(words_[1 + key[0] % bucket_count_]); at != 0;
       at = words_[at]) {
    if (words_[at + 1] == key[0] && words_[at + 2] == key[1]) return words_.data() + at + 3;
  }
  return nullptr;
}

bool SharedTable::add(const CacheKey& key, std::span<const std::byte> value) const noexcept {
  const std::size_t length = 3 + (value.size() + 7) / 8;
  const std::uint64_t at = 1 + bucket_count_ + std::atomic_ref(words_[0]).fetch_add(length);
  if (at + length > words_.size()) return false;
  words_[at + 1] = key[0];
  words_[at + 2] = key[1];
  std::memcpy(words_.data() + at + 3, value.data(), value.size());
  const std::atomic_ref first(words_[1 + key[0] % bucket_count_]);
  std::uint64_t next = first;
  do {
    words_[at] = next;
  } while (!first.compare_exchange_weak(next, at));
  return true;
}

}  // namespace pinfeed::storage
