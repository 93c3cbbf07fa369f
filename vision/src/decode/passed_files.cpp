#include "decode/passed_files.hpp"

#include <algorithm>
#include <array>
#include <atomic>

#include <pinfeed/detail/content_hash.hpp>

namespace pinfeed::vision::detail {
namespace {

/// The upper half of a file's hash, or 0 where there is room.
using Mark = std::atomic<std::uint32_t>;
/// One cache line.
using MarkBucket = std::array<Mark, 16>;

}  // namespace

PassedFiles::PassedFiles(Check check, std::size_t files)
    : check_(check), memory_(files * sizeof(Mark)) {}

bool PassedFiles::passes(FileBytes file) {
  const std::uint64_t hash = pinfeed::detail::content_hash(file.text(), 0);
  const std::uint32_t own = std::max(static_cast<std::uint32_t>(hash >> 32), 1U);
  const std::span bytes = memory_.bytes();
  MarkBucket& bucket =
      reinterpret_cast<MarkBucket*>(bytes.data())[hash % (bytes.size() / sizeof(MarkBucket))];
  if (std::ranges::any_of(bucket, [own](const Mark& mark) { return mark == own; })) return true;
  if (!check_(file)) return false;
  // A full bucket keeps what it has. With eviction, a larger data set's epochs would seldom hit.
  for (Mark& mark : bucket) {
    std::uint32_t found = 0;
    if (mark.compare_exchange_strong(found, own) || found == own) break;
  }
  return true;
}

}  // namespace pinfeed::vision::detail
