#pragma once

#include <cstdint>
#include <span>

#include <pinfeed/vision/image.hpp>

// Each draws on an RGB picture. A class has the same colour in masks, boxes and points.

namespace pinfeed::cli {

/// Tints every class but 0, and stripes the fill.
void draw_mask(vision::Image& picture, std::span<const std::uint8_t> mask, int fill);
/// Left, top, right and bottom.
void draw_box(vision::Image& picture, std::span<const float> box, std::int64_t label);
/// The x, y and visibility of each.
void draw_keypoints(vision::Image& picture, std::span<const float> points, std::int64_t label);

}  // namespace pinfeed::cli
