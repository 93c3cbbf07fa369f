#include "table/recorded/address_box.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <random>

namespace pinfeed::vision::detail {
namespace {

using Spots = std::vector<std::array<std::int64_t, 5>>;

/// A strided part of a block of 12 x 10 x 6 elements, or of the same memory in another shape.
AddressBox random_box(std::mt19937& random) {
  const auto below = [&](std::int64_t bound) {
    return static_cast<std::int64_t>(random() % bound);
  };
  constexpr std::array<std::array<int, 3>, 4> kShapes{
      {{12, 10, 6}, {12, 10, 6}, {4, 60, 3}, {9, 16, 5}}};
  AddressBox box;
  std::int64_t pitch = 720;
  for (const int size : kShapes[below(kShapes.size())]) {
    pitch /= size;
    const std::int64_t first = below(size / 2 + 1);
    const std::int64_t step = 1 + below(2) * below(3);
    box.origin.address += first * pitch;
    box.axes.push_back(
        {1 + below((size - 1 - first) / step + 1), {step * pitch, below(7) - 3, below(7) - 3}});
    if (below(3) == 0) box.reverse(box.axes.back());
  }
  return box;
}

TEST(AddressBoxes, MeetInTheSpotsThatComparingEveryPairFinds) {
  std::mt19937 random(5);  // NOLINT(*-msc32-c, *-msc51-cpp, bugprone-random-generator-seed)
  int met = 0;
  for (int round = 0; round < 3000; ++round) {
    AddressBox box = random_box(random);
    AddressBox other = random_box(random);
    Spots expected;
    for_each_spot(box, [&](const Spot& a) {
      for_each_spot(other, [&](const Spot& b) {
        if (a.address == b.address) expected.push_back({a.address, a.x, a.y, b.x, b.y});
      });
    });

    box.normalise();
    other.normalise();
    ASSERT_TRUE(box.is_nested());
    std::vector<AddressBox> meetings;
    if (!intersect_boxes(box, other, meetings)) continue;
    Spots found;
    for (const AddressBox& meeting : meetings) {
      for_each_spot(meeting, [&](const Spot& spot) {
        found.push_back({spot.address, spot.x, spot.y, spot.other_x, spot.other_y});
      });
    }
    std::ranges::sort(expected);
    std::ranges::sort(found);
    ASSERT_EQ(found, expected) << "round " << round;
    met += found.empty() ? 0 : 1;
  }
  EXPECT_GT(met, 500);
}

TEST(AddressBoxes, CutAPlaneIntoPatchesInOneBox) {
  const AddressBox plane{{}, {{448, {672, 0, 1}}, {672, {1, 1, 0}}}};
  // Their x is the address in rows of 14 x 14 patches.
  AddressBox patches{
      {}, {{32, {14L * 672, 48L * 196}}, {48, {14, 196}}, {14, {672, 14}}, {14, {1, 1}}}};
  patches.normalise();
  std::vector<AddressBox> meetings;
  ASSERT_TRUE(intersect_boxes(plane, patches, meetings));
  ASSERT_EQ(meetings.size(), 1U);
  EXPECT_EQ(meetings[0].count(), 448 * 672);
}

}  // namespace
}  // namespace pinfeed::vision::detail
