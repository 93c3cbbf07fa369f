#include "decode/png/sound_pngs.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include <pinfeed/detail/content_hash.hpp>
#include <pinfeed/detail/file_check.hpp>
#include <pinfeed/detail/shared_mapping.hpp>

#include "decode/png/png_rows.hpp"

namespace pinfeed::vision::detail {
namespace {

/// The upper halves of hashes, and 0 where there is room. It fills a cache line.
using Bucket = std::array<std::atomic<std::uint32_t>, 16>;
/// 16 MiB for up to four million files, of which only the pages in use are taken.
constexpr std::size_t kBuckets = std::size_t{1} << 18;

Bucket* buckets() {
  // It is never unmapped, since a data set's own threads may still read files at exit.
  static const auto* const memory = new storage::SharedMapping(kBuckets * sizeof(Bucket));
  return reinterpret_cast<Bucket*>(memory->bytes().data());
}

}  // namespace

void share_full_checks() { buckets(); }

bool has_sound_stream(FileBytes file) {
  const std::uint64_t hash = pinfeed::detail::content_hash(file.text(), 0);
  const std::uint32_t mark = std::max(static_cast<std::uint32_t>(hash >> 32), 1U);
  Bucket& bucket = buckets()[hash % kBuckets];
  if (std::ranges::any_of(bucket, [&](const auto& entry) { return entry == mark; })) return true;
  if (!PngRows::inflate(file)) return false;
  // A full bucket keeps what it has: under eviction, a larger data set would never hit.
  for (auto& entry : bucket) {
    std::uint32_t found = 0;
    if (entry.compare_exchange_strong(found, mark) || found == mark) break;
  }
  return true;
}

}  // namespace pinfeed::vision::detail
