#include "overlay.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace pinfeed::cli {
namespace {

using Rgb = std::array<std::uint8_t, 3>;

/// A pure hue. Steps of the golden ratio keep neighbouring classes far apart.
Rgb colour_of_class(std::int64_t label) {
  const double hue = 6 * std::fmod(std::fabs(static_cast<double>(label)) * 0.618034, 1);
  const auto level = [hue](double peak) {
    const double distance = std::fabs(std::remainder(hue - peak, 6));
    return static_cast<std::uint8_t>(255 * std::clamp(2 - distance, 0.0, 1.0));
  };
  return {level(0), level(2), level(4)};
}

void paint_block(vision::Image& picture, int left, int top, int right, int bottom, Rgb colour) {
  for (int y = std::max(top, 0); y < std::min(bottom, picture.height); ++y) {
    for (int x = std::max(left, 0); x < std::min(right, picture.width); ++x)
      std::ranges::copy(colour,
                        &picture.pixels[(static_cast<std::size_t>(y) * picture.width + x) * 3]);
  }
}

}  // namespace

void draw_mask(vision::Image& picture, std::span<const std::uint8_t> mask, int fill) {
  for (std::size_t i = 0; i < mask.size(); ++i) {
    const bool is_stripe = (i / picture.width + i % picture.width) % 8 < 2;
    if (mask[i] == 0 || (mask[i] == fill && !is_stripe)) continue;
    const Rgb tint = mask[i] == fill ? Rgb{255, 255, 255} : colour_of_class(mask[i]);
    for (std::size_t c = 0; c < 3; ++c) {
      std::uint8_t& level = picture.pixels[i * 3 + c];
      level = static_cast<std::uint8_t>((level + tint[c]) / 2);
    }
  }
}

void draw_box(vision::Image& picture, std::span<const float> box, std::int64_t label) {
  constexpr int kLine = 2;
  const auto edge = [box](std::size_t i) { return static_cast<int>(std::lround(box[i])); };
  const auto [left, top, right, bottom] = std::array{edge(0), edge(1), edge(2), edge(3)};
  const Rgb colour = colour_of_class(label);
  paint_block(picture, left, top, right, top + kLine, colour);
  paint_block(picture, left, bottom - kLine, right, bottom, colour);
  paint_block(picture, left, top, left + kLine, bottom, colour);
  paint_block(picture, right - kLine, top, right, bottom, colour);
}

void draw_keypoints(vision::Image& picture, std::span<const float> points, std::int64_t label) {
  for (std::size_t i = 0; i < points.size(); i += 3) {
    if (points[i + 2] == 0) continue;
    const auto x = static_cast<int>(points[i]);
    const auto y = static_cast<int>(points[i + 1]);
    paint_block(picture, x - 3, y - 3, x + 4, y + 4, {255, 255, 255});
    paint_block(picture, x - 2, y - 2, x + 3, y + 3, colour_of_class(label));
  }
}

}  // namespace pinfeed::cli
