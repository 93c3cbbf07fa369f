#pragma once

#include <bit>
#include <cmath>
#include <vector>

#include "program/ops/pillow/stencil_ops.hpp"

namespace pinfeed::vision::detail {

inline constexpr int kMaxKernelSize = 201;

/// As the bits of floats.
inline std::vector<std::int32_t> gaussian_weights(int size, float sigma) {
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

template <class Builder>
void add_convolution(Builder& builder, const std::vector<std::int32_t>& across,
                     const std::vector<std::int32_t>& down) {
  const int first = builder.add_table(across);
  builder.add_table(down);
  builder.add(
      ConvolveOp{static_cast<int>(across.size() / 2), static_cast<int>(down.size() / 2), first});
}

}  // namespace pinfeed::vision::detail
