#include "program/ops/opencv/lab_ops.hpp"

#include <vector>

#include "program/ops/opencv/saturate.hpp"

namespace pinfeed::vision::detail::opencv {
namespace {

template <class Curve>
void add_curve(std::vector<std::int32_t>& table, int count, double full, int scale,
               const Curve& curve) {
  for (int i = 0; i < count; ++i) table.push_back(nearest_int(scale * curve(i / full)));
}

}  // namespace

std::span<const std::int32_t> ToLabOp::make_curves() {
  static const std::vector<std::int32_t> curves = [] {
    std::vector<std::int32_t> table;
    add_curve(table, 256, 255, kWhite, [](double level) {
      return level <= 0.04045 ? level / 12.92 : std::pow((level + 0.055) / 1.055, 2.4);
    });
    add_curve(table, kWhite + 1, kWhite, 1 << 15, [](double light) {
      return light < 216.0 / 24389 ? light * 841 / 108 + 16.0 / 116 : std::cbrt(light);
    });
    // Both lie within 0.0002 of a half, and OpenCV's coarser cube root is on the other side.
    --table[256 + 49];
    ++table[256 + 628];
    return table;
  }();
  return curves;
}

std::span<const std::int32_t> FromLabOp::make_curves() {
  static const std::vector<std::int32_t> curves = [] {
    std::vector<std::int32_t> table;
    const auto root = [](double lightness) { return (100 * lightness + 16) / 116; };
    add_curve(table, 256, 255, kOne, [&](double lightness) {
      return lightness <= 0.08 ? lightness * 2700 / 24389 : std::pow(root(lightness), 3);
    });
    add_curve(table, 256, 255, kOne, root);
    add_curve(table, kLights, kLights, 255, [](double light) {
      return light <= 0.0031308 ? light * 12.92 : 1.055 * std::pow(light, 1 / 2.4) - 0.055;
    });
    return table;
  }();
  return curves;
}

}  // namespace pinfeed::vision::detail::opencv
