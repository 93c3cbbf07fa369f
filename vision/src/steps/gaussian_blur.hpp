#pragma once

#include "program/ops/torch/gaussian_weights.hpp"
#include "steps/draws.hpp"

namespace pinfeed::vision::detail {

template <>
struct Rules<GaussianBlur> {
  static constexpr std::string_view kSignature = "GaussianBlur(kernel_size, sigma)";

  static void check(const GaussianBlur& step, StepChecker& check) {
    for (const int side : {step.kernel_size.height, step.kernel_size.width}) {
      check.between("kernel_size", side, 1, kMaxKernelSize);
      if (side % 2 == 0) check.refuse_step("kernel_size is {}, and must be odd", side);
    }
    check.range("sigma", step.sigma, 1 / kMaxFactor, kMaxFactor);
  }

  static void draw(const GaussianBlur& step, ViewDrawer& view) {
    Rng rng = view.fork();
    const auto sigma = static_cast<float>(uniform_float(rng, step.sigma));
    add_convolution(view, gaussian_weights(step.kernel_size.width, sigma),
                    gaussian_weights(step.kernel_size.height, sigma));
  }
};

}  // namespace pinfeed::vision::detail
