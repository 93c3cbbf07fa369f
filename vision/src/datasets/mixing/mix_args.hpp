#pragma once

#include <pinfeed/detail/mix_draws.hpp>
#include <pinfeed/device.hpp>
#include <pinfeed/vision/mixing.hpp>

#include "program/rounding.hpp"

// The arithmetic of mixup and cutmix, for the host and the GPU.

namespace pinfeed::vision::detail {

/// The numbers from `first` up to, but not including, `end`.
struct Interval {
  std::uint32_t first = 0;
  std::uint32_t end = 0;

  PINFEED_HD bool holds(std::uint32_t number) const { return first <= number && number < end; }
};

/// One batch's mixing. In either layout an image is a run of lines, and line n shows y = n mod
/// height.
struct MixArgs {
  const float* images = nullptr;
  const std::int64_t* labels = nullptr;
  void* mixed_images = nullptr;
  float* soft_labels = nullptr;
  DType dtype = DType::float32;
  Pairing pairing = Pairing::torchvision;
  MixKind kind = MixKind::none;

  std::uint32_t rows = 0;
  std::uint32_t row_elements = 0;
  std::uint32_t line_elements = 0;
  std::uint32_t height = 0;
  std::uint32_t classes = 0;

  /// Cutmix's box: its y, and its elements in a line.
  Interval box_lines{};
  Interval box_elements{};
  float own_share = 1;
  float partner_share = 0;
  /// What a smoothed label holds for its class, and for each other.
  float on_value = 1;
  float off_value = 0;

  PINFEED_HD std::uint32_t partner_of(std::uint32_t row) const {
    if (pairing == Pairing::timm) return rows - 1 - row;
    return (row == 0 ? rows : row) - 1;
  }

  PINFEED_HD MixKind kind_of(std::uint32_t row) const {
    return pairing == Pairing::timm && partner_of(row) == row ? MixKind::none : kind;
  }

  /// Each product is rounded, as in PyTorch.
  PINFEED_HD float weigh(float own, float partner) const {
    return own * own_share + partner * partner_share;
  }

  /// Writes `Count` elements of a row. `Count` divides line_elements and `first`.
  template <int Count>
  PINFEED_HD void mix_elements(std::uint32_t row, std::uint32_t first) const {
    using Floats = Vector<float, Count>;
    const std::size_t at = std::size_t{row} * row_elements + first;
    const float* partner = images + std::size_t{partner_of(row)} * row_elements + first;
    auto values = load<Floats>(images + at);
    if (kind_of(row) == MixKind::mixup) {
      const auto others = load<Floats>(partner);
      PINFEED_UNROLL
      for (int i = 0; i < Count; ++i) values[i] = weigh(values[i], others[i]);
    } else if (kind_of(row) == MixKind::cutmix && box_lines.holds(first / line_elements % height)) {
      const auto others = load<Floats>(partner);
      PINFEED_UNROLL
      for (int i = 0; i < Count; ++i) {
        if (box_elements.holds(first % line_elements + i)) values[i] = others[i];
      }
    }
    if (dtype == DType::float32) return store(static_cast<float*>(mixed_images) + at, values);
    Vector<std::uint16_t, Count> halves;
    PINFEED_UNROLL
    for (int i = 0; i < Count; ++i) {
      halves[i] = static_cast<std::uint16_t>(rounded_bits(values[i], dtype));
    }
    store(static_cast<std::uint16_t*>(mixed_images) + at, halves);
  }

  PINFEED_HD void mix_label(std::uint32_t row, std::uint32_t number) const {
    const float own = labels[row] == number ? on_value : off_value;
    const float partner = labels[partner_of(row)] == number ? on_value : off_value;
    soft_labels[std::size_t{row} * classes + number] =
        kind_of(row) == MixKind::none ? own : weigh(own, partner);
  }
};

/// A block owns a stretch of one row's image or label, and a thread `Count` elements of the image
/// or one class. Neighbouring blocks take the same stretch of different rows, so that whichever of
/// two partners comes second finds both in the L2 cache.
template <int Count>
struct MixKernel {
  static constexpr std::uint32_t kThreads = 256;

  PINFEED_HD static std::uint32_t image_stretches(const MixArgs& mix) {
    return divide_up(mix.row_elements, kThreads * Count);
  }

  static std::uint32_t grid(const MixArgs& mix) {
    return mix.rows * (image_stretches(mix) + divide_up(mix.classes, kThreads));
  }

  PINFEED_HD static void run(const MixArgs& mix, std::uint32_t block, std::uint32_t thread) {
    const std::uint32_t row = block % mix.rows;
    const std::uint32_t stretch = block / mix.rows;
    if (stretch < image_stretches(mix)) {
      const std::uint32_t first = (stretch * kThreads + thread) * Count;
      if (first < mix.row_elements) mix.mix_elements<Count>(row, first);
    } else {
      const std::uint32_t number = (stretch - image_stretches(mix)) * kThreads + thread;
      if (number < mix.classes) mix.mix_label(row, number);
    }
  }
};

/// Calls `action` with the widest MixKernel that fits the mix.
template <class Action>
void with_mix_kernel(const MixArgs& mix, const Action& action) {
  if (mix.line_elements % 8 == 0) return action(MixKernel<8>());
  if (mix.line_elements % 4 == 0) return action(MixKernel<4>());
  action(MixKernel<1>());
}

/// Queues the kernel on a stream of the current device. Throws CudaError.
void mix_on_gpu(const MixArgs& mix, Stream stream);

/// The same bytes, with the CPU's vector instructions.
void mix_on_cpu(const MixArgs& mix);

}  // namespace pinfeed::vision::detail
