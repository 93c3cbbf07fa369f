#include "table/recorded/address_box.hpp"

#include <algorithm>
#include <span>

namespace pinfeed::vision::detail {
namespace {

std::int64_t floor_of(std::int64_t a, std::int64_t b) { return a / b - (a % b < 0 ? 1 : 0); }
std::int64_t ceiling_of(std::int64_t a, std::int64_t b) { return -floor_of(-a, b); }

std::int64_t reach_of(std::span<const BoxAxis> axes) {
  std::int64_t reach = 0;
  for (const BoxAxis& axis : axes) reach += (axis.length - 1) * axis.step.address;
  return reach;
}

/// A row of equal cells along `outer`, each of which has the axes `inner`.
struct Cells {
  Cells(const Spot& first, const BoxAxis& along, std::span<const BoxAxis> within)
      : origin(first), outer(along), inner(within) {
    if (outer.length > 1) return;
    outer = inner.empty() ? BoxAxis{} : inner.front();
    inner = inner.subspan(inner.empty() ? 0 : 1);
  }

  Cells cell(std::int64_t i) const { return {origin + outer.step * i, {}, inner}; }
  std::int64_t pitch() const { return outer.step.address; }
  std::int64_t last() const {
    return origin.address + (outer.length - 1) * pitch() + reach_of(inner);
  }

  Spot origin;
  BoxAxis outer;
  std::span<const BoxAxis> inner;
};

// NOLINTBEGIN(misc-no-recursion): each level takes an axis away
/// Where one pitch is a multiple of the other, all the wide cells that lie within the narrow row
/// meet it alike, and become one axis. The few at its ends are taken one by one.
class Intersection {
 public:
  explicit Intersection(std::vector<AddressBox>& meetings) : meetings_(meetings) {}

  bool meet(const Cells& a, const Cells& b) {
    if (--steps_left_ < 0) return false;
    if (a.last() < b.origin.address || b.last() < a.origin.address) return true;
    if (a.pitch() < b.pitch()) return meet_cells(b, a);
    if (a.pitch() > 0) return meet_cells(a, b);
    meetings_.push_back({joined(a.origin, b.origin), axes_});
    return true;
  }

 private:
  static Spot joined(const Spot& a, const Spot& b) {
    Spot both = a + b;
    both.address = a.address;
    return both;
  }

  bool meet_cells(const Cells& wide, const Cells& narrow) {
    const std::int64_t lead = wide.origin.address - narrow.origin.address;
    const std::int64_t reach = reach_of(wide.inner);
    const std::int64_t first = std::max<std::int64_t>(0, ceiling_of(-lead - reach, wide.pitch()));
    const std::int64_t last = std::min(wide.outer.length - 1,
                                       floor_of(narrow.last() - wide.origin.address, wide.pitch()));
    const auto one_by_one = [&](std::int64_t begin, std::int64_t end) {
      for (std::int64_t i = begin; i < end; ++i) {
        if (!meet(wide.cell(i), narrow)) return false;
      }
      return true;
    };
    if (narrow.pitch() == 0 || wide.pitch() % narrow.pitch() != 0)
      return one_by_one(first, last + 1);

    // Wide cell i can meet the narrow cells from ratio * i + low to ratio * i + high.
    const std::int64_t ratio = wide.pitch() / narrow.pitch();
    const std::int64_t low = ceiling_of(lead - reach_of(narrow.inner), narrow.pitch());
    const std::int64_t high = floor_of(lead + reach, narrow.pitch());
    if (low > high) return true;
    const std::int64_t begin = std::max(first, ceiling_of(-low, ratio));
    const std::int64_t end = std::min(last, floor_of(narrow.outer.length - 1 - high, ratio)) + 1;
    if (begin >= end) return one_by_one(first, last + 1);

    axes_.push_back({end - begin, joined(wide.outer.step, narrow.outer.step * ratio)});
    const bool has_met =
        meet(wide.cell(begin), {narrow.origin + narrow.outer.step * (ratio * begin + low),
                                {high - low + 1, narrow.outer.step},
                                narrow.inner});
    axes_.pop_back();
    return has_met && one_by_one(first, begin) && one_by_one(end, last + 1);
  }

  std::vector<AddressBox>& meetings_;
  std::vector<BoxAxis> axes_;
  int steps_left_ = 512;
};
// NOLINTEND(misc-no-recursion)

}  // namespace

void AddressBox::reverse(BoxAxis& axis) {
  origin = origin + axis.step * (axis.length - 1);
  axis.step = axis.step * -1;
}

void AddressBox::normalise() {
  std::erase_if(axes, [](const BoxAxis& axis) { return axis.length == 1; });
  for (BoxAxis& axis : axes) {
    if (axis.step.address < 0) reverse(axis);
  }
  std::ranges::sort(axes, std::greater(), [](const BoxAxis& axis) { return axis.step.address; });
  for (std::size_t i = axes.size(); i-- > 1;) {
    if (axes[i - 1].step != axes[i].step * axes[i].length) continue;
    axes[i - 1] = {axes[i - 1].length * axes[i].length, axes[i].step};
    axes.erase(axes.begin() + static_cast<std::ptrdiff_t>(i));
  }
}

std::int64_t AddressBox::count() const {
  std::int64_t count = 1;
  for (const BoxAxis& axis : axes) count *= axis.length;
  return count;
}

std::int64_t AddressBox::last_address() const { return origin.address + reach_of(axes); }

bool AddressBox::is_nested() const {
  for (std::size_t i = 0; i < axes.size(); ++i) {
    if (axes[i].step.address <= reach_of(std::span(axes).subspan(i + 1))) return false;
  }
  return true;
}

std::int64_t count_spots(const std::vector<AddressBox>& boxes) {
  std::int64_t count = 0;
  for (const AddressBox& box : boxes) count += box.count();
  return count;
}

bool intersect_boxes(const AddressBox& box, const AddressBox& other,
                     std::vector<AddressBox>& meetings) {
  const auto as_other = [](const Spot& spot) { return Spot{spot.address, 0, 0, spot.x, spot.y}; };
  std::vector<BoxAxis> axes = other.axes;
  for (BoxAxis& axis : axes) axis.step = as_other(axis.step);
  return Intersection(meetings).meet({box.origin, {}, box.axes},
                                     {as_other(other.origin), {}, axes});
}

}  // namespace pinfeed::vision::detail
