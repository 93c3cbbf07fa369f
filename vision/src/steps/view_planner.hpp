#pragma once

#include <cstdint>
#include <optional>
#include <span>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/transform.hpp>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// The part of the upright image that the steps so far have kept.
struct ViewGeometry {
  double left = 0;
  double top = 0;
  double width = 0;
  double height = 0;
  bool flip_x = false;
  bool flip_y = false;
};

/// Makes one view's draws for one image, and folds its steps into as few passes as give the same
/// bytes. Most chains need one, which either decode path can run. It never sees a pixel.
class ViewPlanner {
 public:
  ViewPlanner(std::span<const Step> steps, Size stored, std::uint8_t orientation, Rng rng);

  /// The next pass: on the stored image at first, and then on the result of the pass before.
  ViewPlan next_pass();
  bool done() const noexcept { return steps_.empty() && !crop_ && !resize_; }

  /// The user's function, if that is what the last pass stopped at.
  const Apply* take_function() noexcept;
  /// The size that the function left.
  void set_size(Size size) noexcept { size_ = size; }

  /// 1 after a Grayscale of one channel.
  int channels() const noexcept { return channels_; }
  Rng& rng() noexcept { return rng_; }
  const ViewGeometry& geometry() const noexcept { return geometry_; }

 private:
  struct PendingResize {
    Size size;
    Interpolation interpolation = Interpolation::bilinear;
    bool as_pillow_13 = false;
  };

  void draw(const Step& step);
  void flip(bool horizontally, bool vertically);
  /// Each returns false, and leaves the work pending, if the pass cannot hold it.
  bool merge_crop(Rect crop);
  bool merge_resize(PendingResize resize);
  void turn_window_into_crop();

  std::span<const Step> steps_;
  Rng rng_;
  std::uint8_t orientation_;
  /// Of the image after the steps so far, and of the pass's upright input.
  Size size_;
  Size input_size_;
  int channels_ = 3;
  ViewGeometry geometry_;

  ViewPlan plan_;
  bool resized_ = false;
  /// Drawn, but in no pass yet. The crop comes first.
  std::optional<Rect> crop_;
  std::optional<PendingResize> resize_;
};

}  // namespace pinfeed::vision::detail
