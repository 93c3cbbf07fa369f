#pragma once

#include <span>
#include <variant>

#include "ops/colour_ops.hpp"
#include "ops/erasure.hpp"
#include "ops/level_ops.hpp"
#include "ops/stencil_ops.hpp"
#include "ops/warp_ops.hpp"

namespace pinfeed::vision::detail {

/// Plain data, with all its draws made. Every alternative but the first is of one of the three
/// kinds below, which is all that the CPU and the kernels need to know of it.
using Operation =
    std::variant<ViewPlan, BrightnessOp, ContrastOp, PosterizeOp, SolarizeOp, SolarizeAddOp,
                 AutocontrastOp, EqualizeOp, SaturationOp, HueOp, PadOp, FillOp, SharpnessOp,
                 BoxBlurOp, ConvolveOp, ListedWarpOp, NearestWarpOp, FilteredWarpOp>;

template <class Op>
concept LevelOp = requires(const Op& op, const Statistics& image) {
  op.level(0, 0, image);
};
template <class Op>
concept ColourOp = requires(const Op& op) {
  op.pixel(Pixel());
};
/// One that has a `size` makes an image of that size.
template <class Op>
concept GatherOp = requires(const Op& op, const PixelGrid& image) {
  op.at(image, 0, 0);
};

template <GatherOp Op>
constexpr Size size_after(const Op& op, Size before) {
  if constexpr (requires { op.size; }) before = op.size;
  return before;
}

/// As std::visit, which device code cannot call.
template <class Visit, class... Ops>
PINFEED_HD void visit_operation(const std::variant<Ops...>& operation, const Visit& visit) {
  ((std::holds_alternative<Ops>(operation) ? visit(*std::get_if<Ops>(&operation)) : void()), ...);
}

/// All that is to be done to make one view of one image. The CPU and the GPU run the same one.
struct Program {
  /// Of the result.
  Size size;
  std::int32_t channels = 3;
  /// The first is a ViewPlan, which reads the stored image.
  std::span<const Operation> operations;
  /// What is too long for an operation to hold.
  std::span<const std::int32_t> tables{};
  /// They come last, once the pixels have become floats.
  std::span<const Erasure> erasures{};

  const ViewPlan& first_pass() const { return std::get<ViewPlan>(operations.front()); }
  std::size_t pixel_bytes() const { return std::size_t{1} * size.width * size.height * channels; }
};

}  // namespace pinfeed::vision::detail
