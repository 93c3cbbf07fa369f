#include "cpu/operation_loops.hpp"

#include <numeric>

namespace pinfeed::vision::detail {
namespace {

template <class Make>
Raster make_raster(Size size, Scratch<Pixel>& memory, const Make& make) {
  const Raster out = Raster::allocate(size, memory);
  for (int y = 0; y < size.height; ++y) {
    Pixel* row = out.at(0, y);
    for (int x = 0; x < size.width; ++x) row[x] = make(x, y);
  }
  return out;
}

Statistics measure(const PixelGrid& image, Needs needs) {
  Statistics found{.below = {}, .grey_sum = 0, .pixels = pixel_count({image.height, image.width})};
  for (int y = 0; needs != Needs::nothing && y < image.height; ++y) {
    for (int x = 0; x < image.width; ++x) {
      if (needs == Needs::grey_sum) {
        found.grey_sum += grey_level(image.at(x, y));
      } else {
        for (int c = 0; c < 3; ++c) ++found.below[c][byte_of(image.at(x, y), c) + 1];
      }
    }
  }
  for (auto& counts : found.below) std::partial_sum(counts.begin(), counts.end(), counts.begin());
  return found;
}

template <LevelOp Op>
Raster run_on_grid(const Op& op, const PixelGrid& in, Scratch<Pixel>& memory) {
  const Statistics statistics = measure(in, Op::kNeeds);
  std::array<std::array<std::uint8_t, 256>, 3> table{};
  for (int c = 0; c < 3; ++c) {
    for (int v = 0; v < 256; ++v)
      table[c][v] = static_cast<std::uint8_t>(op.level(v, c, statistics));
  }
  return make_raster({in.height, in.width}, memory, [&](int x, int y) {
    return make_pixel([&](int c) { return table[c][byte_of(in.at(x, y), c)]; });
  });
}

template <ColourOp Op>
Raster run_on_grid(const Op& op, const PixelGrid& in, Scratch<Pixel>& memory) {
  return make_raster({in.height, in.width}, memory,
                     [&](int x, int y) { return op.pixel(in.at(x, y)); });
}

template <GatherOp Op>
Raster run_on_grid(const Op& op, const PixelGrid& in, Scratch<Pixel>& memory) {
  return make_raster(size_after(op, {in.height, in.width}), memory,
                     [&](int x, int y) { return op.at(in, x, y); });
}

}  // namespace

Raster run_operation(const Operation& operation, const Raster& in, const std::int32_t* tables,
                     Scratch<Pixel>& memory) {
  const PixelGrid grid{in.at(0, 0), static_cast<int>(in.stride), in.size.width, in.size.height,
                       tables};
  Raster out;
  visit_operation(operation, [&]<class Op>(const Op& op) {
    if constexpr (!std::is_same_v<Op, ViewPlan>) out = run_on_grid(op, grid, memory);
  });
  return out;
}

}  // namespace pinfeed::vision::detail
