#include "steps/step_checker.hpp"

#include <cmath>

#include <pinfeed/detail/text.hpp>

#include "steps/all.hpp"

namespace pinfeed::vision::detail {

StepChecker::StepChecker(const Transform& transform)
    : format{.field = transform.field,
             .channels_last = transform.layout == Layout::nhwc,
             .dtype = transform.dtype},
      transform_(transform) {
  const DType dtype = transform.dtype;
  if (dtype != DType::uint8 && dtype != DType::float32 && dtype != DType::float16 &&
      dtype != DType::bfloat16) {
    refuse(fmt::format("has the dtype {}.\n  Choose uint8, float32, float16 or bfloat16.",
                       name_of(dtype)));
  }
  if (transform.field.empty()) refuse("has no field name.");
  for (const Step& step : transform.steps) {
    ++number_;
    check(step);
  }
  if (!size) {
    refuse(
        "leaves images of different sizes, which do not make a batch.\n  End it with CenterCrop, "
        "RandomCrop, RandomResizedCrop or ResizeTo, which costs nothing at the images' own size.");
  }
  format.width = size->width;
  format.height = size->height;
}

void StepChecker::check(const Step& step) {
  const auto check_kind = [this]<class Kind>(const Kind& held) {
    name_ = Rules<Kind>::kName;
    Rules<Kind>::check(held, *this);
  };
  std::visit(check_kind, step);
}

void StepChecker::refuse(std::string_view cause) const {
  throw Error(fmt::format("the transform of \"{}\" {}",
                          pinfeed::detail::printable(transform_.field), cause));
}

void StepChecker::set_size(Size given) {
  side("the height", given.height, 1);
  side("the width", given.width, 1);
  size = given;
}

void StepChecker::side(std::string_view what, int value, int least) const {
  if (value >= least && value <= kMaxSide) return;
  refuse_step("{} is {}, and must be {} to {}", what, value, least, kMaxSide);
}

void StepChecker::positive_range(std::string_view what, std::array<double, 2> range) const {
  if (range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1])) return;
  refuse_step("{} is {} to {}, and must be above 0 with the least first", what, range[0], range[1]);
}

void StepChecker::probability(double value) const {
  if (value >= 0 && value <= 1) return;
  refuse_step("probability is {}, and must be 0 to 1", value);
}

std::array<float, 3> StepChecker::per_channel(std::string_view what,
                                              const std::vector<float>& values) const {
  if (values.size() != 1 && values.size() != static_cast<std::size_t>(format.channels)) {
    refuse_step("{} has {} values, and must have 1{}", what, values.size(),
                format.channels == 1 ? " for a grey image" : " or 3");
  }
  for (const float value : values) {
    if (!std::isfinite(value)) refuse_step("{} holds {}", what, value);
  }
  return {values.front(), values[values.size() / 2], values.back()};
}

}  // namespace pinfeed::vision::detail
