#include "steps/step_checker.hpp"

#include <cmath>

#include <pinfeed/detail/text.hpp>

#include "all_steps.hpp"
#include "program/ops/torch/resize_taps.hpp"

namespace pinfeed::vision::detail {
namespace {

template <class... Kinds>
bool is_one_of(const Step& step) {
  return (std::holds_alternative<Kinds>(step) || ...);
}

bool only_erases(const Step& step) {
  const auto check_kind = [&](const auto& held) {
    if constexpr (requires { held.transforms; }) {
      return std::ranges::all_of(held.transforms, only_erases);
    } else {
      return is_one_of<RandomErasing, TimmRandomErasing>(step);
    }
  };
  return std::visit(check_kind, step);
}

void check_arithmetic(const auto& step, const StepChecker& check) {
  if (step.arithmetic == Arithmetic::opencv &&
      (step.as_pillow_13 || step.interpolation != Interpolation::bilinear))
    check.refuse_step(
        "OpenCV's arithmetic goes only with the bilinear filter, and without as_pillow_13");
  if (!is_torch(step.arithmetic)) return;
  if (step.as_pillow_13) check.refuse_step("as_pillow_13 contradicts torch's arithmetic");
  const Interpolation filter = step.interpolation;
  if (filter != Interpolation::bilinear && filter != Interpolation::bicubic && !is_nearest(filter))
    check.refuse_step("torch's arithmetic has only the bilinear, bicubic and nearest filters");
}

std::size_t count_float_steps(const std::vector<Step>& steps) {
  auto first = std::ranges::find_if(steps, is_one_of<Normalize>);
  while (first != steps.begin() && only_erases(first[-1])) --first;
  return steps.end() - first;
}

}  // namespace

StepError::StepError(std::string_view field, std::string_view fault, std::string_view its_step,
                     std::string its_cause)
    : Error(fmt::format("the transform of \"{}\" {}", pinfeed::detail::printable(field), fault)),
      step(its_step),
      cause(std::move(its_cause)) {}

void check_alone(Step step) {
  // Whether the steps inside fit depends on what comes before the container.
  const auto replace_inner = [](auto& held) {
    if constexpr (requires { held.transforms; }) std::ranges::fill(held.transforms, RandomInvert{});
  };
  std::visit(replace_inner, step);
  Transform trial{{step, CenterCrop{1}}};
  if (is_one_of<Normalize, RandomErasing, TimmRandomErasing>(step))
    std::ranges::reverse(trial.steps);
  const StepChecker checked(trial);
}

StepChecker::StepChecker(const Transform& transform)
    : format{.field = transform.field,
             .channels_last = transform.layout == Layout::nhwc,
             .dtype = transform.dtype,
             .by_reciprocal = transform.as_torchvision_v2,
             .collate = transform.collate,
             .size_divisible = transform.size_divisible},
      transform_(transform) {
  const DType dtype = transform.dtype;
  if (dtype != DType::uint8 && dtype != DType::float32 && dtype != DType::float16 &&
      dtype != DType::bfloat16) {
    refuse(fmt::format("has the dtype {}.\n  Choose uint8, float32, float16 or bfloat16.",
                       name_of(dtype)));
  }
  if (transform.field.empty()) refuse("has no field name.");
  if (dtype != DType::uint8) float_steps = count_float_steps(transform.steps);
  for (const Step& step : transform.steps) {
    ++number_;
    check(step);
  }
  if (transform.collate == Collate::pack) refuse("cannot be packed.\n  Pad it, or make it a list.");
  if (transform.size_divisible < 1 || transform.size_divisible > kMaxSide)
    refuse(fmt::format("has a size_divisible of {}, which must be 1 to {}.",
                       transform.size_divisible, kMaxSide));
  if (transform.collate == Collate::list && transform.size_divisible != 1)
    refuse("is a list, which is not padded.\n  Leave size_divisible out.");
  format.width = size.value_or(0).width;
  format.height = size.value_or(0).height;
}

void StepChecker::check(const Step& step) {
  const auto check_kind = [&]<class Kind>(const Kind& held) {
    name_ = std::is_same_v<Kind, ResizeTo> ? spelled({"ResizeTo", "Resize"}) : kNameOf<Kind>;
    if (is_normalised &&
        !is_one_of<RandomErasing, TimmRandomErasing, RandomApply, RandomChoice>(step)) {
      refuse_step("it comes after Normalize, which must be the last step but for erasing");
    }
    if constexpr (requires { held.arithmetic; }) check_arithmetic(held, *this);
    Rules<Kind>::check(held, *this);
  };
  std::visit(check_kind, step);
}

void StepChecker::alternatives(std::span<const std::span<const Step>> runs, bool may_skip) {
  const std::string_view name = name_;
  const std::pair before{size, format.channels};
  std::vector<std::pair<std::optional<Size>, int>> results(may_skip ? 1 : 0, before);
  ++depth_;
  for (const std::span<const Step> run : runs) {
    std::tie(size, format.channels) = before;
    for (const Step& step : run) check(step);
    results.emplace_back(size, format.channels);
  }
  --depth_;
  name_ = name;
  for (const auto& [its_size, its_channels] : results) {
    if (its_size != size) size.reset();
    if (its_channels != format.channels)
      refuse_step(
          "it would leave some images with one channel and some with three. Use RandomGrayscale");
  }
}

void StepChecker::refuse(std::string_view cause) const {
  throw StepError(transform_.field, cause, "", fmt::format("it {}", cause));
}

void StepChecker::refuse_in_step(const std::string& cause) const {
  throw StepError(transform_.field,
                  fmt::format("is wrong in step {}, {}: {}.", number_, name_, cause), name_,
                  cause + ".");
}

void StepChecker::set_size(Size given) {
  side(spelled({"the height", "the height in size"}), given.height, 1);
  side(spelled({"the width", "the width in size"}), given.width, 1);
  size = given;
}

void StepChecker::between(std::string_view what, double value, double least, double most) const {
  if (value >= least && value <= most) return;
  refuse_step("{} is {}, and must be {} to {}", what, value, least, most);
}

void StepChecker::range(std::string_view what, std::array<double, 2> bounds, double least,
                        double most) const {
  if (least <= bounds[0] && bounds[0] <= bounds[1] && bounds[1] <= most) return;
  refuse_step("{} is {} to {}, and must be within {} to {} with the least first", what, bounds[0],
              bounds[1], least, most);
}

void StepChecker::fill(Colour colour) const {
  for (const int level : {colour.red, colour.green, colour.blue}) between("fill", level, 0, 255);
  if (format.channels == 3 || (colour.red == colour.green && colour.red == colour.blue)) return;
  refuse_step("fill is a colour, but the image is grey. Give one level");
}

void StepChecker::warp(Interpolation filter, Colour colour) const {
  if (filter != Interpolation::nearest && filter != Interpolation::bilinear &&
      filter != Interpolation::bicubic) {
    refuse_step("its interpolation must be nearest, bilinear or bicubic");
  }
  if (transform_.record_geometry)
    refuse_step("record_geometry cannot tell a rotation or a shear. Turn that off");
  fill(colour);
}

void StepChecker::positive_range(std::string_view what, std::array<double, 2> range) const {
  if (range[0] > 0 && range[0] <= range[1] && std::isfinite(range[1])) return;
  refuse_step("{} is {} to {}, and must be above 0 with the least first", what, range[0], range[1]);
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
