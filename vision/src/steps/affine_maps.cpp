#include "steps/affine_maps.hpp"

#include <charconv>
#include <cmath>
#include <numbers>

// Every operation here is in Python's order: another would change a matrix's last bit.

namespace pinfeed::vision::detail {
namespace {

double radians(double degrees) { return degrees * (std::numbers::pi / 180); }

/// Python's round(value, 15).
double round_to_15_decimals(double value) {
  std::array<char, 32> text{};
  const char* end =
      std::to_chars(text.begin(), text.end(), value, std::chars_format::fixed, 15).ptr;
  std::from_chars(text.data(), end, value);
  return value;
}

std::array<double, 2> map_point(const Affine& m, double x, double y) {
  return {m[0] * x + m[1] * y + m[2], m[3] * x + m[4] * y + m[5]};
}

void shift_origin(Affine& m, double x, double y) {
  const auto [c, f] = map_point(m, x, y);
  m[2] = c;
  m[5] = f;
}

std::array<double, 2> centre_of(const Centre& given, Size image) {
  return given.value_or(std::array{image.width * 0.5, image.height * 0.5});
}

Size expanded_size(const Affine& m, Size image) {
  std::array<int, 2> sides{};
  for (const int axis : {0, 1}) {
    const auto [least, most] = std::minmax(
        {map_point(m, 0, 0)[axis], map_point(m, image.width, 0)[axis],
         map_point(m, image.width, image.height)[axis], map_point(m, 0, image.height)[axis]});
    sides[axis] = static_cast<int>(std::ceil(most) - std::floor(least));
  }
  return {sides[1], sides[0]};
}

}  // namespace

void check_centre(const Centre& centre, const StepChecker& check) {
  for (const double place : centre_of(centre, {}))
    check.between("center", place, -kMaxSide, kMaxSide);
}

void rotate_view(ViewDrawer& view, double degrees, Interpolation filter, Colour fill, bool expand,
                 const Centre& centre) {
  degrees = std::fmod(degrees, 360);
  if (degrees < 0) degrees += 360;
  if (degrees == 0 && !centre) return;
  const double c = round_to_15_decimals(std::cos(-radians(degrees)));
  const double s = round_to_15_decimals(std::sin(-radians(degrees)));
  const Size image = view.size();
  const auto [x, y] = centre_of(centre, image);
  Affine m{c, s, 0, -s, c, 0};
  shift_origin(m, -x, -y);
  m[2] += x;
  m[5] += y;
  Size size = image;
  if (expand) {
    const bool transposes = !centre && (degrees == 90 || degrees == 270);
    size = transposes ? Size(image.width, image.height) : expanded_size(m, image);
    shift_origin(m, -(size.width - image.width) / 2.0, -(size.height - image.height) / 2.0);
  }
  view.warp(m, size, filter, fill);
}

void move_view(ViewDrawer& view, const AffineMotion& motion, Interpolation filter, Colour fill) {
  const double turn = radians(motion.degrees);
  const double shear_x = radians(motion.shear[0]);
  const double shear_y = radians(motion.shear[1]);
  const double a = std::cos(turn - shear_y) / std::cos(shear_y);
  const double b =
      motion.as_v2
          ? -(a * std::tan(shear_x) + std::sin(turn))
          : -std::cos(turn - shear_y) * std::tan(shear_x) / std::cos(shear_y) - std::sin(turn);
  const double c = std::sin(turn - shear_y) / std::cos(shear_y);
  const double d =
      motion.as_v2
          ? std::cos(turn) - c * std::tan(shear_x)
          : -std::sin(turn - shear_y) * std::tan(shear_x) / std::cos(shear_y) + std::cos(turn);
  Affine m{d / motion.scale, -b / motion.scale, 0, -c / motion.scale, a / motion.scale, 0};
  const auto [x, y] = centre_of(motion.centre, view.size());
  const double moved_x = x + motion.translate[0];
  const double moved_y = y + motion.translate[1];
  if (motion.as_v2) {
    m[2] = x - m[0] * moved_x - m[1] * moved_y;
    m[5] = y - m[3] * moved_x - m[4] * moved_y;
  } else {
    shift_origin(m, -moved_x, -moved_y);
    m[2] += x;
    m[5] += y;
  }
  view.warp(m, view.size(), filter, fill);
}

}  // namespace pinfeed::vision::detail
