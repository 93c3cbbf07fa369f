#include "steps/augmentations.hpp"

#include <cmath>
#include <numbers>

#include "steps/affine_maps.hpp"

namespace pinfeed::vision::detail {
namespace {

/// torch.linspace(start, end, count)[index], which counts from the nearer end.
double linspace_at(double start, double end, int count, int index) {
  const auto first = static_cast<float>(start);
  const auto last = static_cast<float>(end);
  const float step = (last - first) / static_cast<float>(count - 1);
  return index < count / 2 ? std::fma(step, static_cast<float>(index), first)
                           : std::fma(-step, static_cast<float>(count - 1 - index), last);
}

}  // namespace

void AugmentationSpace::apply(ViewDrawer& view, Augmentation kind, int bin, bool negative) const {
  const auto up_to = [&](double usual, double wide) {
    return linspace_at(0, is_wide ? wide : usual, bins, bin) * (negative ? -1 : 1);
  };
  const auto shear = [&] { return std::atan(up_to(0.3, 0.99)) * (180 / std::numbers::pi); };
  const auto shift = [&](int side) { return std::trunc(up_to(150.0 / 331.0 * side, 32)); };
  const auto factor = [&] { return static_cast<float>(1 + up_to(0.9, 0.99)); };
  const std::array corner{0.0, 0.0};
  switch (kind) {
    case Augmentation::identity:
      return;
    case Augmentation::shear_x:
      return move_view(view, {.shear = {shear(), 0}, .centre = corner}, filter, fill);
    case Augmentation::shear_y:
      return move_view(view, {.shear = {0, shear()}, .centre = corner}, filter, fill);
    case Augmentation::translate_x:
      return move_view(view, {.translate = {shift(view.size().width), 0}}, filter, fill);
    case Augmentation::translate_y:
      return move_view(view, {.translate = {0, shift(view.size().height)}}, filter, fill);
    case Augmentation::rotate:
      return rotate_view(view, up_to(30, 135), filter, fill);
    case Augmentation::brightness:
      return view.add(BrightnessOp{factor()});
    case Augmentation::color:
      return view.add(SaturationOp{factor()});
    case Augmentation::contrast:
      return view.add(ContrastOp{factor()});
    case Augmentation::sharpness:
      return view.add(SharpnessOp{factor()});
    case Augmentation::posterize: {
      const auto bins_per_bit = static_cast<float>((bins - 1) / (is_wide ? 6.0 : 4.0));
      return view.add(
          PosterizeOp{8 - static_cast<int>(std::lrint(static_cast<float>(bin) / bins_per_bit))});
    }
    case Augmentation::solarize: {
      const double threshold =
          as_v2 ? 255 * linspace_at(1, 0, bins, bin) : linspace_at(255, 0, bins, bin);
      return view.add(SolarizeOp{static_cast<int>(std::ceil(threshold))});
    }
    case Augmentation::autocontrast:
      return view.add(AutocontrastOp{});
    case Augmentation::equalize:
      return view.add(EqualizeOp{});
    case Augmentation::invert:
      return view.add(SolarizeOp{0});
  }
}

}  // namespace pinfeed::vision::detail
