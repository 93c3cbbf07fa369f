#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/transform.hpp>

#include "cpu/raster.hpp"
#include "ops/program.hpp"
#include "steps/move.hpp"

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

/// Draws the place of a box that fits in `image`: its row first, as torchvision does.
Rect place_anywhere(Size box, Size image, Rng& rng);

/// Pillow's map for the nearest filter, with 16 bits of fraction. Throws SampleError past its
/// range.
std::array<std::uint32_t, 6> fixed_point_map(const Affine& map, Size from, Size to);

constexpr Pixel to_pixel(Colour colour) { return rgb_pixel(colour.red, colour.green, colour.blue); }

struct PlanOptions {
  /// Of any image on the way.
  std::size_t max_pixels = SIZE_MAX;
  /// How many of the last steps work on floats: see StepChecker.
  std::size_t float_steps = 0;
  bool records_moves = false;
};

/// Makes one view's draws for one image, and folds its steps into as few passes as give the same
/// bytes. Most chains need one. It never sees a pixel, and uses its memory again for the next
/// image.
class ViewPlanner {
 public:
  /// Plans up to the end, or up to a user's function. Throws SampleError.
  void plan(std::span<const Step> steps, Size stored, std::uint8_t orientation, Rng rng,
            const PlanOptions& options = {});
  Program program() const noexcept { return {size_, channels_, operations_, tables_, erasures_}; }
  const ViewGeometry& geometry() const noexcept { return geometry_; }
  /// From the upright image on. Empty unless the options ask for them.
  std::span<const Move> moves() const noexcept { return moves_; }

  /// The function that is to run on the program's result, or null.
  const Apply* function() const noexcept { return function_; }
  /// Plans the next program, for the image that the function left.
  void resume(Size size);
  /// Adds the resize weights that a GPU cannot make.
  void add_weights();

  // For the steps' Rules.

  /// Of the image after the steps so far.
  Size size() const noexcept { return size_; }
  /// The generator that crops, flips and functions share.
  Rng& rng() noexcept { return rng_; }
  /// Any other step takes one of its own, so that adding it changes none of their draws.
  Rng fork() noexcept { return rng_.fork(forks_++); }

  /// `rect` may reach past the edges.
  void crop(Rect rect, std::optional<Colour> fill = {}, PaddingMode mode = PaddingMode::constant);
  void resize(Size size, Interpolation filter, bool as_pillow_13);
  void flip(bool horizontally, bool vertically);
  void make_grey(int channels);
  void warp(const Affine& map, Size size, Interpolation filter, Colour fill);
  /// For one that moves no pixel.
  void add(const Operation& operation);
  /// Returns where they are in the tables.
  int add_table(std::span<const std::int32_t> values);
  void erase(const Erasure& erasure);
  void normalize();
  void stop_at(const Apply& step);
  /// Puts these before the steps that are still to come.
  void continue_with(std::span<const Step> steps);

 private:
  /// The last operation, while further steps can be folded into it.
  ViewPlan& open_pass();
  void close_pass();
  void record(const Move& move);
  void crop_with_black(Rect rect);
  void add(const Operation& operation, Size result);
  int list_sources(double start, double step, int count);
  void check_intermediate() const;
  void check_resized_rows(const ViewPlan& pass) const;
  void turn_window_into_crop(ViewPlan& pass) const;

  /// The next step is the last.
  std::vector<const Step*> to_do_;
  std::vector<Operation> operations_;
  std::vector<std::int32_t> tables_;
  std::vector<Erasure> erasures_;
  std::vector<Move> moves_;
  const Apply* function_ = nullptr;
  Rng rng_;
  std::uint64_t forks_ = 0;
  PlanOptions options_;
  bool on_floats_ = false;
  std::uint8_t orientation_ = 1;
  Size size_;
  int channels_ = 3;
  ViewGeometry geometry_;

  // Of the open pass.
  bool is_open_ = false;
  bool resized_ = false;
  Size input_size_;
};

}  // namespace pinfeed::vision::detail
