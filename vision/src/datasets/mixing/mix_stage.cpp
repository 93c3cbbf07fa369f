#include "datasets/mixing/mix_stage.hpp"

#include <fmt/core.h>

#include <cmath>

#include "datasets/mixing/mix_args.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Cutmix's box along one axis. torchvision rounds an odd length down, and timm keeps it.
Interval box_side(const MixDraws& draws, int centre, int side, Pairing pairing) {
  const auto length = static_cast<int>(side * std::sqrt(1.0 - draws.lambda));
  const int after = (pairing == Pairing::timm ? length + 1 : length) / 2;
  return {static_cast<std::uint32_t>(std::max(centre - length / 2, 0)),
          static_cast<std::uint32_t>(std::min(centre + after, side))};
}

MixArgs plan_mix(const Mixing& mixing, const MixedImage& image, const StageBatch& batch) {
  // A clip's frames come before these sides, and all get the same box.
  const std::span shape = std::span(image.field.shape).last<3>();
  const std::int64_t frames = image.field.shape.size() > shape.size() ? image.field.shape[0] : 1;
  const std::size_t y_axis = image.channels_last ? 0 : 1;
  const Size size(static_cast<int>(shape[y_axis]), static_cast<int>(shape[y_axis + 1]));
  const auto pixel_elements = static_cast<std::uint32_t>(image.channels_last ? shape[2] : 1);
  const MixDraws draws = draw_mix(mixing, size, batch.rng(0));
  const double off_value = mixing.label_smoothing / static_cast<double>(mixing.classes);

  MixArgs mix{.images = batch.input(mixing.image_field).data<float>(),
              .labels = batch.input(mixing.label_field).data<std::int64_t>(),
              .mixed_images = batch.output(mixing.image_field).raw_data(),
              .soft_labels = batch.output(mixing.label_field).data<float>(),
              .dtype = image.field.dtype,
              .pairing = mixing.pairing,
              .kind = draws.kind,
              .rows = static_cast<std::uint32_t>(batch.size()),
              .row_elements = static_cast<std::uint32_t>(frames * shape[0] * shape[1] * shape[2]),
              .line_elements = size.width * pixel_elements,
              .height = static_cast<std::uint32_t>(size.height),
              .classes = static_cast<std::uint32_t>(mixing.classes),
              .on_value = static_cast<float>(1 - mixing.label_smoothing + off_value),
              .off_value = static_cast<float>(off_value)};

  double share = draws.lambda;
  if (draws.kind == MixKind::cutmix) {
    const Interval xs = box_side(draws, draws.centre_x, size.width, mixing.pairing);
    const Interval ys = box_side(draws, draws.centre_y, size.height, mixing.pairing);
    mix.box_lines = ys;
    mix.box_elements = {xs.first * pixel_elements, xs.end * pixel_elements};
    share = 1 - static_cast<double>((xs.end - xs.first) * (ys.end - ys.first)) /
                    (size.width * size.height);
  }
  mix.own_share = static_cast<float>(share);
  mix.partner_share = static_cast<float>(1 - share);
  return mix;
}

}  // namespace

DeviceStage mix_stage(const Mixing& mixing, const MixedImage& image) {
  return {
      .name = fmt::format(
          "mixing of {} and {} as {} (mixup {}, cutmix {}, {} classes, smoothing {}, probability "
          "{}, switch {}, {} {})",
          mixing.image_field, mixing.label_field,
          mixing.pairing == Pairing::timm ? "timm" : "torchvision", mixing.mixup_alpha,
          mixing.cutmix_alpha, mixing.classes, mixing.label_smoothing, mixing.probability,
          mixing.switch_probability, name_of(image.field.dtype),
          image.channels_last ? "nhwc" : "nchw"),
      .outputs = {image.field, {mixing.label_field, DType::float32, {mixing.classes}}},
      .run = [=](StageBatch& batch) { mix_on_gpu(plan_mix(mixing, image, batch), batch.stream()); },
      .run_on_cpu = [=](StageBatch& batch) { mix_on_cpu(plan_mix(mixing, image, batch)); }};
}

}  // namespace pinfeed::vision::detail
