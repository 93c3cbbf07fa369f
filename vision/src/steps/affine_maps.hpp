#pragma once

#include <optional>

#include "steps/rules.hpp"

namespace pinfeed::vision::detail {

/// Far past any use, and small enough that no coordinate overflows.
inline constexpr double kMaxDegrees = 1e6;

using Centre = std::optional<std::array<double, 2>>;

void check_centre(const Centre& centre, const StepChecker& check);

/// Pillow's Image.rotate.
void rotate_view(ViewDrawer& view, double degrees, Interpolation filter, Colour fill,
                 bool expand = false, const Centre& centre = {});

/// The arguments of torchvision's functional.affine.
struct AffineMotion {
  double degrees = 0;
  std::array<double, 2> translate{};
  double scale = 1;
  std::array<double, 2> shear{};
  Centre centre{};
  /// The same matrix, with its operations in another order.
  bool as_v2 = false;
};

void move_view(ViewDrawer& view, const AffineMotion& motion, Interpolation filter, Colour fill);

}  // namespace pinfeed::vision::detail
