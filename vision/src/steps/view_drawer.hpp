#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/transform.hpp>

#include "program/erasure.hpp"
#include "program/program_builder.hpp"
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

constexpr Pixel to_pixel(Colour colour) { return rgb_pixel(colour.red, colour.green, colour.blue); }

struct DrawOptions {
  /// Of any image on the way.
  std::size_t max_pixels = SIZE_MAX;
  /// How many of the last steps work on floats: see StepChecker.
  std::size_t float_steps = 0;
  bool records_moves = false;
  /// Whether max_pixels also holds for the result, since the image decides its size.
  bool limits_result = false;
  /// Whether the image is what the first step, a Mosaic, asks for.
  bool is_of_mosaic = false;
};

/// Makes one view's draws for one image, and builds the program that they mean. It uses its memory
/// again for the next image.
class ViewDrawer {
 public:
  /// Up to the end, or up to a user's function. Throws SampleError.
  void draw(std::span<const Step> steps, Size stored, std::uint8_t orientation, Rng rng,
            const DrawOptions& options = {});
  const Program& program() const noexcept { return program_; }
  int channels() const noexcept { return channels_; }
  /// They come last, once the pixels have become floats.
  std::span<const Erasure> erasures() const noexcept { return erasures_; }
  const ViewGeometry& geometry() const noexcept { return geometry_; }
  /// From the upright image on. Empty unless the options ask for them.
  std::span<const Move> moves() const noexcept { return moves_; }

  /// The function that is to run on the program's result, or null.
  const Apply* function() const noexcept { return function_; }
  /// Draws the next program, for the image that the function left.
  void resume(Size stored, std::uint8_t orientation = 1);

  // For the steps' Rules.

  /// Of the image after the steps so far.
  Size size() const noexcept { return builder_.size(); }
  /// The generator that crops, flips and functions share.
  Rng& rng() noexcept { return rng_; }
  /// Any other step takes one of its own, so that adding it changes none of their draws.
  Rng fork() noexcept { return rng_.fork(forks_++); }

  /// `rect` may reach past the edges.
  void crop(Rect rect, std::optional<Colour> fill = {}, PaddingMode mode = PaddingMode::constant);
  void resize(Size to, Interpolation filter, Arithmetic arithmetic);
  /// With the step's filter and arithmetic.
  void resize(Size to, const auto& step) {
    resize(to, step.interpolation, step.as_pillow_13 ? Arithmetic::pillow_13 : step.arithmetic);
  }
  void flip(bool horizontally, bool vertically);
  void make_grey(int channels);
  void warp(const Affine& map, Size to, Interpolation filter, Colour fill);
  /// For one that moves no pixel.
  void add(const Operation& operation) { builder_.add(operation); }
  /// Returns where they are in the tables.
  int add_table(std::span<const std::int32_t> values) { return builder_.add_table(values); }
  void erase(const Erasure& erasure);
  void normalize();
  void start_from_mosaic();
  void stop_at(const Apply& step);
  /// Puts these before the steps that are still to come.
  void continue_with(std::span<const Step> steps);

 private:
  void record(const Move& move);

  ProgramBuilder builder_;
  Program program_;
  /// The next step is the last.
  std::vector<const Step*> to_do_;
  std::vector<Erasure> erasures_;
  std::vector<Move> moves_;
  const Apply* function_ = nullptr;
  Rng rng_;
  std::uint64_t forks_ = 0;
  DrawOptions options_;
  bool on_floats_ = false;
  int channels_ = 3;
  ViewGeometry geometry_;
};

}  // namespace pinfeed::vision::detail
