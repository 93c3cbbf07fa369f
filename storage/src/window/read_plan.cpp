#include "window/read_plan.hpp"

#include <algorithm>

#include "cache/cached_object.hpp"
#include "window/range_table.hpp"

namespace pinfeed::storage {
namespace {

/// Takes about as long to arrive as the answer takes to start, so more would gain little.
constexpr std::uint64_t kLargestPieceBytes = std::uint64_t{4} << 20;
constexpr std::uint64_t kLargestGapBytes = std::uint64_t{256} << 10;
/// Bounds the search where one range is wanted again and again.
constexpr std::size_t kMostPassedOver = 64;

}  // namespace

ReadPlan::Place ReadPlan::place_of(std::uint64_t range_id) {
  return {at(range_id).object, at(range_id).wanted.range.offset, range_id};
}

void ReadPlan::add(const WantedRange& wanted, std::uint64_t weight_bytes) {
  items_.push_back({wanted, identity_of(*wanted.range.object), weight_bytes});
  weight_bytes_ += weight_bytes;
  waiting_.insert(place_of(end_range_id() - 1));
}

void ReadPlan::drop_before(std::uint64_t range_id) {
  for (; first_ < range_id; ++first_) {
    if (!items_.front().is_taken) waiting_.erase(place_of(first_));
    weight_bytes_ -= items_.front().weight_bytes;
    items_.pop_front();
  }
}

std::uint64_t ReadPlan::next_range_id() {
  next_ = std::max(next_, first_);
  while (next_ < end_range_id() && at(next_).is_taken) ++next_;
  return next_;
}

Piece ReadPlan::take_piece(std::uint64_t horizon) {
  const std::uint64_t seed = next_range_id();
  Piece piece{at(seed).wanted.range, {seed}};
  std::uint64_t first = piece.range.offset;
  std::uint64_t end = first + piece.range.size_bytes;

  const auto gather = [&](auto place, const auto& stop) {
    std::uint64_t number = at(seed).wanted.number;
    for (std::size_t passed = 0; place != stop && passed < kMostPassedOver; ++place) {
      const auto [object, offset, range_id] = *place;
      if (object != at(seed).object) return;
      if (range_id >= horizon) {
        ++passed;
        continue;
      }
      const WantedRange& other = at(range_id).wanted;
      const std::uint64_t other_end = offset + other.range.size_bytes;
      const bool is_next = std::max(number, other.number) - std::min(number, other.number) <= 1;
      const std::uint64_t gap = is_next ? kLargestGapBytes : kCacheBlockBytes - 1;
      const std::uint64_t size = std::max(end, other_end) - std::min(first, offset);
      if (offset > end + gap || other_end + gap < first ||
          size > std::max(kLargestPieceBytes, end - first)) {
        return;
      }
      first = std::min(first, offset);
      end = std::max(end, other_end);
      number = other.number;
      piece.range_ids.push_back(range_id);
    }
  };
  const auto place = waiting_.find(place_of(seed));
  gather(std::next(place), waiting_.end());
  gather(std::make_reverse_iterator(place), waiting_.rend());

  for (const std::uint64_t range_id : piece.range_ids) {
    waiting_.erase(place_of(range_id));
    at(range_id).is_taken = true;
  }
  if (piece.range.object->size_bytes != kUnknownSize) {
    std::tie(first, end) = whole_blocks(*piece.range.object, first, end);
  }
  piece.range.offset = first;
  piece.range.size_bytes = end - first;
  return piece;
}

}  // namespace pinfeed::storage
