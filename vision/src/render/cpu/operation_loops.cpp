#include "render/cpu/operation_loops.hpp"

#include <algorithm>
#include <numeric>

#include "render/cpu/float_loops.hpp"
#include "render/cpu/vector_operations.hpp"

namespace pinfeed::vision::detail {
namespace {

// Operations and grids are passed by value: the compiler would otherwise read them again after
// each pixel that is stored.

template <class Make>
void fill_picture(const Picture out, const Make make) {
  for (int y = 0; y < out.size.height; ++y) {
    Pixel* row = out.at(0, y);
    for (int x = 0; x < out.size.width; ++x) row[x] = make(x, y);
  }
}

Statistics measure(const PixelGrid image, Needs needs) {
  Statistics found{.below = {}, .grey_sum = 0, .pixels = pixel_count({image.height, image.width})};
  for (int y = 0; needs != Needs::nothing && y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      const Pixel pixel = image.at(x, y);
      if (needs == Needs::grey_sum) {
        found.grey_sum += grey_level(pixel);
      } else {
        ++found.below[0][byte_of(pixel, 0) + 1];
        ++found.below[1][byte_of(pixel, 1) + 1];
        ++found.below[2][byte_of(pixel, 2) + 1];
      }
    }
  }
  for (auto& counts : found.below) std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return found;
}

template <LevelOp Op>
void run_on_grid(const Op op, const PixelGrid in, const Picture& out) {
  const Statistics statistics = measure(in, Op::kNeeds);
  // Each level is in its channel's byte.
  std::array<std::array<Pixel, 256>, 3> table{};
  for (int c = 0; c < 3; ++c) {
    for (int v = 0; v < 256; ++v) table[c][v] = op.level(v, c, statistics) << 8 * c;
  }
  fill_picture(out, [in, &table](int x, int y) {
    const Pixel pixel = in.at(x, y);
    return table[0][byte_of(pixel, 0)] | table[1][byte_of(pixel, 1)] | table[2][byte_of(pixel, 2)];
  });
}

template <ColourOp Op>
void run_on_grid(const Op op, const PixelGrid in, const Picture& out) {
  fill_picture(out, [op, in](int x, int y) { return op.pixel(in.at(x, y)); });
}

template <GatherOp Op>
void run_on_grid(const Op op, const PixelGrid in, const Picture& out) {
  fill_picture(out, [op, in](int x, int y) { return op.at(in, x, y); });
}

/// One pass over each tile, where the kernels make one for each level.
void run_on_grid(const opencv::TileCountOp op, const PixelGrid in, const Picture& out) {
  for (int number = 0; number < out.size.height; ++number) {
    Pixel* counts = out.at(0, number);
    std::fill_n(counts, out.size.width, 0);
    const Pixel* row = op.corner(in, number);
    for (int y = 0; y < op.tile.height; ++y, row += in.stride) {
      for (int x = 0; x < op.tile.width; ++x) ++counts[byte_of(row[x], 0)];
    }
  }
}

}  // namespace

Picture run_operation(const Operation& operation, const Picture& in, const Picture& other,
                      const std::int32_t* tables, Scratch<Pixel>& memory, Loops loops) {
  const PixelGrid grid{
      in.pixels,    static_cast<int>(in.stride),    in.size.width,    in.size.height,   tables,
      other.pixels, static_cast<int>(other.stride), other.size.width, other.size.height};
  const Picture out = Picture::allocate(size_after(operation, in.size), memory);
  if (loops == Loops::fastest && run_with_vectors(operation, grid, out)) return out;
  visit_operation(operation, [&]<class Op>(const Op& op) {
    if constexpr (requires { filter_floats(op, grid, out); }) {
      if (loops == Loops::fastest) return filter_floats(op, grid, out);
    }
    if constexpr (!std::is_same_v<Op, ResampleOp>) run_on_grid(op, grid, out);
  });
  return out;
}

}  // namespace pinfeed::vision::detail
