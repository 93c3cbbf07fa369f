#pragma once

#include <span>
#include <variant>

#include "program/ops/opencv/blur_op.hpp"
#include "program/ops/opencv/colour_ops.hpp"
#include "program/ops/opencv/filter_ops.hpp"
#include "program/ops/opencv/histogram_ops.hpp"
#include "program/ops/opencv/lab_ops.hpp"
#include "program/ops/opencv/resize_ops.hpp"
#include "program/ops/opencv/warp_ops.hpp"
#include "program/ops/pillow/channel_ops.hpp"
#include "program/ops/pillow/colour_ops.hpp"
#include "program/ops/pillow/level_ops.hpp"
#include "program/ops/pillow/stencil_ops.hpp"
#include "program/ops/pillow/warp_ops.hpp"
#include "program/ops/torch/colour_ops.hpp"
#include "program/ops/torch/float_ops.hpp"
#include "program/ops/torch/warp_op.hpp"

namespace pinfeed::vision::detail {

/// Plain data, with all its draws made. Every alternative but the first is of one of the three
/// kinds below, which is all that the CPU and the kernels need to know of it.
using Operation = std::variant<
    ResampleOp, BrightnessOp, ContrastOp, PosterizeOp, SolarizeOp, SolarizeAddOp, AutocontrastOp,
    EqualizeOp, SaturationOp, HueOp, PadOp, PasteOp, JoinOp, FillOp, SharpnessOp, BoxBlurOp,
    ConvolveOp, ListedWarpOp, NearestWarpOp, FilteredWarpOp, PerspectiveOp, KernelOp, ReduceOp,
    ToHsvOp, FromHsvOp, SwizzleOp, LookUpOp, PairLookUpOp, PutChannelOp, BlendOp, TorchGreyOp,
    TorchHueOp, TorchBlendOp, FloatMapOp, FloatSumOp, FloatFilterOp, FloatHueOp, TorchWarpOp,
    opencv::LinearResizeOp, opencv::CubicResizeOp, opencv::BlockMeanOp, opencv::AreaResizeOp,
    opencv::FixedAffineOp, opencv::FixedPerspectiveOp, opencv::FloatWarpOp, opencv::GreyOp,
    opencv::ToHsvOp, opencv::FromHsvOp, opencv::AddWeightedOp, opencv::BlurOp, opencv::MedianOp,
    opencv::FilterOp, opencv::SeparableFilterOp, opencv::ToLabOp, opencv::FromLabOp,
    opencv::EqualizeOp, opencv::TileCountOp, opencv::TileTableOp, opencv::TileMixOp>;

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

inline Size size_after(const Operation& operation, Size size) {
  visit_operation(operation, [&]<class Op>(const Op& op) {
    if constexpr (GatherOp<Op>) size = size_after(op, size);
    if constexpr (std::is_same_v<Op, ResampleOp>) size = size_of_rect(op.window);
  });
  return size;
}

/// What a program reads: one of its table's sources, or the result of another program.
struct Input {
  enum class Kind : std::int32_t { nothing, source, program };

  Kind kind = Kind::nothing;
  std::int32_t number = 0;

  static Input source(std::int32_t number) { return {Kind::source, number}; }
  /// Nothing for -1.
  static Input program(std::int32_t number) {
    return {number < 0 ? Kind::nothing : Kind::program, number};
  }
  explicit operator bool() const { return kind != Kind::nothing; }
  bool is_source() const { return kind == Kind::source; }
};

/// A chain of operations on uint8 pixels. The CPU and the GPU run the same one.
struct Program {
  /// Of the result.
  Size size;
  /// One that reads a file begins with a ResampleOp, which tells how much of it to decode.
  std::span<const Operation> operations{};
  /// What is too long for an operation to hold.
  std::span<const std::int32_t> tables{};

  /// Null unless it begins with one.
  const ResampleOp* first_resample() const {
    return operations.empty() ? nullptr : std::get_if<ResampleOp>(operations.data());
  }
  /// The part of its input, of this size, that it reads. It may be empty.
  Rect read_area(Size input) const;
};

/// What a ResampleOp reads, in the upright image and perhaps past its edges.
Rect upright_area(const ResampleOp& op);
/// Whether it neither resizes nor flips its crop.
bool only_crops(const ResampleOp& op);

}  // namespace pinfeed::vision::detail
