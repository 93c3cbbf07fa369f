#pragma once

#include <cstdint>
#include <vector>

namespace pinfeed::vision::detail {

/// An element's place in a storage, and the coordinates that travel with it.
struct Spot {
  std::int64_t address = 0;
  std::int64_t x = 0;
  std::int64_t y = 0;
  /// Where two boxes meet: the second one's x and y.
  std::int64_t other_x = 0;
  std::int64_t other_y = 0;

  bool operator==(const Spot&) const = default;
  Spot operator+(const Spot& step) const {
    return {address + step.address, x + step.x, y + step.y, other_x + step.other_x,
            other_y + step.other_y};
  }
  Spot operator*(std::int64_t n) const {
    return {address * n, x * n, y * n, other_x * n, other_y * n};
  }
};

struct BoxAxis {
  std::int64_t length = 1;
  Spot step{};

  bool operator==(const BoxAxis&) const = default;
};

/// The spots `origin + i0 * step0 + i1 * step1 + ...`, with each index below its axis's length.
struct AddressBox {
  Spot origin{};
  std::vector<BoxAxis> axes{};

  /// Keeps its spots, with the fewest axes, and those by falling steps of the address, none of
  /// which is negative. The functions below need that.
  void normalise();
  /// Walks the axis from its other end.
  void reverse(BoxAxis& axis);
  std::int64_t count() const;
  std::int64_t last_address() const;
  /// Whether each step of the address is longer than all later axes reach, so that none repeats.
  bool is_nested() const;
};

/// Appends the spots whose addresses both have, as boxes. Neither has a step of 0 addresses.
/// Returns false if that would take hundreds of boxes.
bool intersect_boxes(const AddressBox& box, const AddressBox& other,
                     std::vector<AddressBox>& meetings);

std::int64_t count_spots(const std::vector<AddressBox>& boxes);

/// Calls visit(spot) for each, with the last axis running fastest.
template <class Visit>
// NOLINTNEXTLINE(misc-no-recursion): once for each axis
void for_each_spot(const Spot& origin, const BoxAxis* axis, const BoxAxis* end,
                   const Visit& visit) {
  if (axis == end) return visit(origin);
  for (std::int64_t i = 0; i < axis->length; ++i)
    for_each_spot(origin + axis->step * i, axis + 1, end, visit);
}

template <class Visit>
void for_each_spot(const AddressBox& box, const Visit& visit) {
  for_each_spot(box.origin, box.axes.data(), box.axes.data() + box.axes.size(), visit);
}

}  // namespace pinfeed::vision::detail
