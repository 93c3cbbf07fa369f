#pragma once

#include <fmt/format.h>

#include <optional>
#include <string_view>

#include <pinfeed/error.hpp>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail {

/// Checks a transform's steps, and follows what is known about the image without seeing it.
class StepChecker {
 public:
  /// Throws Error, naming the step, if the transform cannot work.
  explicit StepChecker(const Transform& transform);

  /// The field that the transform makes.
  ViewFormat format;
  /// Empty while it depends on the image.
  std::optional<Size> size;
  bool calls_a_function = false;

  // For the steps' Rules.

  bool is_last_step() const noexcept { return number_ == transform_.steps.size(); }
  void set_size(Size given);
  void side(std::string_view what, int value, int least) const;
  void positive_range(std::string_view what, std::array<double, 2> range) const;
  void probability(double value) const;
  std::array<float, 3> per_channel(std::string_view what, const std::vector<float>& values) const;

  template <class... Values>
  [[noreturn]] void refuse_step(fmt::format_string<const Values&...> cause,
                                const Values&... values) const {
    refuse(
        fmt::format("is wrong in step {}, {}: {}.", number_, name_, fmt::format(cause, values...)));
  }

 private:
  void check(const Step& step);
  [[noreturn]] void refuse(std::string_view cause) const;

  const Transform& transform_;
  std::size_t number_ = 0;
  std::string_view name_;
};

}  // namespace pinfeed::vision::detail
