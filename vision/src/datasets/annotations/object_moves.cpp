#include "datasets/annotations/object_moves.hpp"

#include <algorithm>

namespace pinfeed::vision::detail {
namespace {

struct Place {
  double x;
  double y;
};

Place moved_place(Place place, const Move& move) {
  const auto [a, b, c, d, e, f] = move.map;
  const double x = place.x - c;
  const double y = place.y - f;
  const double determinant = a * e - b * d;
  return {(e * x - b * y) / determinant, (a * y - d * x) / determinant};
}

Place clipped_place(Place place, Size size) {
  return {std::clamp<double>(place.x, 0, size.width), std::clamp<double>(place.y, 0, size.height)};
}

/// False if it ends with a side under one pixel, or was empty on the way.
bool move_box(std::array<float, 4>& box, std::span<const Move> moves, Size size) {
  bool was_empty = false;
  Place least{box[0], box[1]};
  Place most{box[2], box[3]};
  for (const Move& move : moves) {
    // A rotation would give an empty box an area again.
    was_empty = was_empty || least.x >= most.x || least.y >= most.y;
    const std::array corners{moved_place(least, move), moved_place({most.x, least.y}, move),
                             moved_place(most, move), moved_place({least.x, most.y}, move)};
    const auto [left, right] = std::ranges::minmax(corners, {}, &Place::x);
    const auto [top, bottom] = std::ranges::minmax(corners, {}, &Place::y);
    least = clipped_place({left.x, top.y}, move.to);
    most = clipped_place({right.x, bottom.y}, move.to);
  }
  least = clipped_place(least, size);
  most = clipped_place(most, size);
  box = {static_cast<float>(least.x), static_cast<float>(least.y), static_cast<float>(most.x),
         static_cast<float>(most.y)};
  return !was_empty && box[2] - box[0] >= 1 && box[3] - box[1] >= 1;
}

Keypoint move_keypoint(Keypoint point, std::span<const Move> moves, Size size) {
  if (point.visibility == 0) return {0, 0, 0};
  Place place{point.x, point.y};
  // A flip takes a point for a pixel's index, so the last column's fractions land just below 0.
  const auto hide_outside = [&](Size image) {
    if (!(place.x > -1 && place.x < image.width && place.y > -1 && place.y < image.height))
      point.visibility = 0;
  };
  for (const Move& move : moves) {
    place = moved_place(place, move);
    if (move.kind == Move::Kind::flip) {
      place = {place.x - (move.map[0] < 0 ? 1 : 0), place.y - (move.map[4] < 0 ? 1 : 0)};
    }
    hide_outside(move.to);
  }
  hide_outside(size);
  return {static_cast<float>(place.x), static_cast<float>(place.y), point.visibility};
}

/// Two flips are a half turn, in which left stays left.
bool is_mirrored(std::span<const Move> moves) {
  return std::ranges::count(moves, Move::Kind::flip, &Move::kind) % 2 == 1;
}

}  // namespace

bool move_object(Object& object, std::span<const Move> moves, Size size,
                 std::span<Keypoint> points) {
  const bool swaps = is_mirrored(moves);
  bool is_there = move_box(object.box, moves, size);
  for (std::size_t i = 0; i < points.size(); ++i) {
    const std::size_t from = swaps && i < object.flip_indices.size() ? object.flip_indices[i] : i;
    points[i] = from < object.keypoints.size() ? move_keypoint(object.keypoints[from], moves, size)
                                               : Keypoint{0, 0, 0};
    is_there = is_there || points[i].visibility != 0;
  }
  return is_there;
}

}  // namespace pinfeed::vision::detail
