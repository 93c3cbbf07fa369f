#pragma once

#include <bit>
#include <cmath>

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
    const std::vector<std::int32_t> across = weights(step.kernel_size.width, sigma);
    const std::vector<std::int32_t> down = weights(step.kernel_size.height, sigma);
    const int first = view.add_table(across);
    view.add_table(down);
    view.add(
        ConvolveOp{static_cast<int>(across.size() / 2), static_cast<int>(down.size() / 2), first});
  }

 private:
  static constexpr int kMaxKernelSize = 201;

  /// As the bits of floats.
  static std::vector<std::int32_t> weights(int size, float sigma) {
    // Further out, all the weights together move a sum by less than its last bit.
    const int radius = std::min(size / 2, static_cast<int>(std::ceil(5.5 * sigma)));
    const auto height = [&](int x) { return std::exp(-0.5 * x * x / (double{sigma} * sigma)); };
    double total = 0;
    for (int x = -radius; x <= radius; ++x) total += height(x);
    std::vector<std::int32_t> bits;
    for (int x = -radius; x <= radius; ++x)
      bits.push_back(std::bit_cast<std::int32_t>(static_cast<float>(height(x) / total)));
    return bits;
  }
};

}  // namespace pinfeed::vision::detail
