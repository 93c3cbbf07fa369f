#pragma once

#include <fmt/format.h>

#include <optional>
#include <span>
#include <string_view>

#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/step_error.hpp>
#include <pinfeed/vision/transform.hpp>

#include "program/view_format.hpp"

namespace pinfeed::vision::detail {

using pinfeed::detail::spelled;

/// Checks a transform's steps, and follows what is known about the image without seeing it.
class StepChecker {
 public:
  /// Throws StepError if the transform cannot work.
  explicit StepChecker(const Transform& transform);

  /// The field that the transform makes.
  ViewFormat format;
  /// Empty while it depends on the image.
  std::optional<Size> size;
  bool calls_a_function = false;
  bool may_flip = false;
  /// How many of the last steps work on floats: Normalize, the erasing straight before it, and all
  /// after it. Without it, the erasing at the end. None for uint8.
  std::size_t float_steps = 0;

  // For the steps' Rules.

  bool is_normalised = false;
  bool is_nested() const noexcept { return depth_ > 0; }
  bool is_first() const noexcept { return number_ == 1 && !is_nested(); }
  bool records_geometry() const noexcept { return transform_.record_geometry; }
  bool is_on_floats() const noexcept { return number_ + float_steps > transform_.steps.size(); }

  /// Of steps of which at most one run is taken for each image. `may_skip` if that may be none.
  void alternatives(std::span<const std::span<const Step>> runs, bool may_skip);
  void set_size(Size given);
  void side(std::string_view what, int value, int least) const {
    between(what, value, least, kMaxSide);
  }
  void between(std::string_view what, double value, double least, double most) const;
  /// Two bounds, with the least first.
  void range(std::string_view what, std::array<double, 2> bounds, double least, double most) const;
  void fill(Colour colour) const;
  /// For a step that may rotate or shear.
  void warp(Interpolation filter, Colour colour) const;
  void positive_range(std::string_view what, std::array<double, 2> range) const;
  void probability(double value) const { between(spelled({"probability", "p"}), value, 0, 1); }
  std::array<float, 3> per_channel(std::string_view what, const std::vector<float>& values) const;

  template <class... Values>
  [[noreturn]] void refuse_step(fmt::format_string<const Values&...> cause,
                                const Values&... values) const {
    refuse_in_step(fmt::format(cause, values...));
  }

 private:
  void check(const Step& step);
  [[noreturn]] void refuse(std::string_view cause) const;
  [[noreturn]] void refuse_in_step(const std::string& cause) const;

  const Transform& transform_;
  std::size_t number_ = 0;
  int depth_ = 0;
  std::string_view name_;
};

}  // namespace pinfeed::vision::detail
