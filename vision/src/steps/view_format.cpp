#include "steps/view_format.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "cpu/raster.hpp"
#include "steps/step_geometry.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Checks each step's parameters, and follows what is known about the image without seeing it.
class StepChecker {
 public:
  explicit StepChecker(const Transform& transform) : transform_(transform) {
    format_.field = transform.field;
    format_.dtype = transform.dtype;
    format_.channels_last = transform.layout == Layout::nhwc;
  }

  ViewFormat run() {
    for (const Step& step : transform_.steps) {
      ++number_;
      std::visit(*this, step);
    }
    if (!size_) {
      refuse(
          "leaves images of different sizes, which do not make a batch.\n  End it with CenterCrop, "
          "RandomCrop, RandomResizedCrop or ResizeTo, which costs nothing at the images' own "
          "size.");
    }
    format_.width = size_->width;
    format_.height = size_->height;
    return format_;
  }

  void operator()(const Resize& step) {
    name_ = "Resize";
    check_side("short_side", step.short_side, 1);
    if (step.max_long_side != 0) check_side("max_long_side", step.max_long_side, step.short_side);
    if (size_) set_size(resized_size(step, *size_));
  }
  void operator()(const ResizeTo& step) {
    name_ = "ResizeTo";
    set_size(step.size);
  }
  void operator()(const CenterCrop& step) {
    name_ = "CenterCrop";
    set_size(step.size);
  }
  void operator()(const RandomResizedCrop& step) {
    name_ = "RandomResizedCrop";
    set_size(step.size);
    check_range("scale", step.scale);
    check_range("ratio", step.ratio);
  }
  void operator()(const RandomCrop& step) {
    name_ = "RandomCrop";
    set_size(step.size);
    check_side("padding", step.padding, 0);
  }
  void operator()(const RandomHorizontalFlip& step) {
    name_ = "RandomHorizontalFlip";
    check_probability(step.probability);
  }
  void operator()(const RandomVerticalFlip& step) {
    name_ = "RandomVerticalFlip";
    check_probability(step.probability);
  }
  void operator()(const Grayscale& step) {
    name_ = "Grayscale";
    if (step.channels != 1 && step.channels != 3) {
      refuse_step(fmt::format("channels is {}, and must be 1 or 3", step.channels));
    }
    format_.channels = step.channels;
  }
  void operator()(const Apply& step) {
    name_ = "Apply";
    if (!step.function) refuse_step("it has no function");
  }
  void operator()(const Normalize& step) {
    name_ = "Normalize";
    if (number_ != transform_.steps.size()) refuse_step("it must be the last step");
    if (transform_.dtype == DType::uint8) return;
    format_.mean = per_channel("mean", step.mean);
    format_.std = per_channel("std", step.std);
    if (std::ranges::find(step.std, 0.0F) != step.std.end()) refuse_step("std holds a zero");
  }

  [[noreturn]] void refuse(std::string_view cause) const {
    throw Error(fmt::format("the transform of \"{}\" {}",
                            pinfeed::detail::printable(transform_.field), cause));
  }

 private:
  [[noreturn]] void refuse_step(std::string_view cause) const {
    refuse(fmt::format("is wrong in step {}, {}: {}.", number_, name_, cause));
  }

  void check_side(std::string_view what, int value, int least) const {
    if (value >= least && value <= kMaxSide) return;
    refuse_step(fmt::format("{} is {}, and must be {} to {}", what, value, least, kMaxSide));
  }

  void set_size(Size size) {
    check_side("the height", size.height, 1);
    check_side("the width", size.width, 1);
    size_ = size;
  }

  void check_range(std::string_view what, std::array<double, 2> range) const {
    if (range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1])) return;
    refuse_step(fmt::format("{} is {} to {}, and must be above 0 with the least first", what,
                            range[0], range[1]));
  }

  void check_probability(double probability) const {
    if (probability >= 0 && probability <= 1) return;
    refuse_step(fmt::format("probability is {}, and must be 0 to 1", probability));
  }

  std::array<float, 3> per_channel(std::string_view what, const std::vector<float>& values) const {
    if (values.size() != 1 && values.size() != static_cast<std::size_t>(format_.channels)) {
      refuse_step(fmt::format("{} has {} values, and must have 1{}", what, values.size(),
                              format_.channels == 1 ? " for a grey image" : " or 3"));
    }
    for (const float value : values) {
      if (!std::isfinite(value)) refuse_step(fmt::format("{} holds {}", what, value));
    }
    return {values.front(), values[values.size() / 2], values.back()};
  }

  const Transform& transform_;
  ViewFormat format_;
  std::optional<Size> size_;
  std::size_t number_ = 0;
  std::string_view name_;
};

}  // namespace

ViewFormat checked_format(const Transform& transform) {
  StepChecker checker(transform);
  const DType dtype = transform.dtype;
  if (dtype != DType::uint8 && dtype != DType::float32 && dtype != DType::float16 &&
      dtype != DType::bfloat16) {
    checker.refuse(fmt::format("has the dtype {}.\n  Choose uint8, float32, float16 or bfloat16.",
                               name_of(dtype)));
  }
  if (transform.field.empty()) checker.refuse("has no field name.");
  return checker.run();
}

}  // namespace pinfeed::vision::detail
