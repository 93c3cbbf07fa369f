#include "datasets/annotations/mask_gather.hpp"

#include <algorithm>
#include <array>
#include <vector>

#include "program/vector_targets.hpp"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "datasets/annotations/mask_gather.cpp"
#include <hwy/foreach_target.h>
// After foreach_target.h, which includes this file once for each target.
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace pinfeed::vision::detail::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using ByteTag = hn::CappedTag<std::uint8_t, 16>;
constexpr int kByteLanes = static_cast<int>(hn::MaxLanes(ByteTag()));
using LaneBytes = std::array<std::uint8_t, kByteLanes>;

/// Shuffles one vector of a row into some lanes of one vector of the result.
struct Shuffle {
  static constexpr std::uint8_t kNothing = 0x80;

  int from;
  int to;
  LaneBytes picks;
  /// All ones if it adds to the shuffle before it, and zeros if it begins a vector.
  LaneBytes kept;
  LaneBytes fills;
};

/// A row that is not shrunk needs one or two for each vector of the result.
std::vector<Shuffle> plan_shuffles(const MaskGather& gather) {
  const auto width = static_cast<int>(gather.columns.size());
  std::vector<Shuffle> shuffles;
  for (int to = 0; to < width; to += kByteLanes) {
    Shuffle shuffle{0, to, {}, {}, {}};
    // As unsigned numbers, so that -1 is the largest.
    std::array<unsigned, kByteLanes> wanted{};
    for (int lane = 0; lane < kByteLanes; ++lane) {
      wanted[lane] = to + lane < width ? gather.columns[to + lane] : -1;
      shuffle.fills[lane] = wanted[lane] == ~0U ? gather.fill : 0;
    }
    unsigned lowest = std::ranges::min(wanted);
    do {
      shuffle.from =
          static_cast<int>(std::min<unsigned>(lowest, std::max(gather.in_width - kByteLanes, 0)));
      for (int lane = 0; lane < kByteLanes; ++lane) {
        const unsigned pick = wanted[lane] - shuffle.from;
        shuffle.picks[lane] = pick < kByteLanes ? pick : Shuffle::kNothing;
        if (pick < kByteLanes) wanted[lane] = ~0U;
      }
      shuffles.push_back(shuffle);
      shuffle.kept.fill(255);
      lowest = std::ranges::min(wanted);
    } while (lowest != ~0U);
  }
  return shuffles;
}

void gather_mask_here(const MaskGather& gather, std::uint8_t* out) {
  const ByteTag d;
  const std::vector<Shuffle> shuffles = plan_shuffles(gather);
  const std::size_t width = gather.columns.size();
  // These two have room for whole vectors.
  std::vector<std::uint8_t> made(width + kByteLanes);
  LaneBytes narrow_row{};
  int made_row = -1;
  for (const int y : gather.rows) {
    if (y >= 0 && y != made_row) {
      made_row = y;
      const std::uint8_t* row = gather.in + std::ptrdiff_t{y} * gather.in_width;
      if (gather.in_width < kByteLanes) {
        std::copy_n(row, gather.in_width, narrow_row.data());
        row = narrow_row.data();
      }
      std::uint8_t* const to = made.data();
      auto bytes = hn::Zero(d);
      for (const Shuffle& shuffle : shuffles) {
        const auto picked = hn::TableLookupBytesOr0(hn::LoadU(d, row + shuffle.from),
                                                    hn::LoadU(d, shuffle.picks.data()));
        bytes = hn::Or(hn::And(bytes, hn::LoadU(d, shuffle.kept.data())),
                       hn::Or(picked, hn::LoadU(d, shuffle.fills.data())));
        hn::StoreU(bytes, d, to + shuffle.to);
      }
    }
    out = y < 0 ? std::fill_n(out, width, gather.fill) : std::copy_n(made.data(), width, out);
  }
}

}  // namespace pinfeed::vision::detail::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace pinfeed::vision::detail {

HWY_EXPORT(gather_mask_here);

void gather_mask(const MaskGather& gather, std::uint8_t* out) {
  HWY_DYNAMIC_DISPATCH(gather_mask_here)(gather, out);
}

}  // namespace pinfeed::vision::detail
#endif
