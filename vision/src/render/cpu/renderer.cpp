#include "render/cpu/renderer.hpp"

#include <algorithm>

#include "program/orientation.hpp"
#include "render/cpu/operation_loops.hpp"

namespace pinfeed::vision::detail {
namespace {

void make_grey(const Picture& image) {
  for (int y = 0; y < image.size.height; ++y) {
    Pixel* row = image.at(0, y);
    std::transform(row, row + image.size.width, row, to_grey);
  }
}

Picture black_picture(Size size, Scratch<Pixel>& memory) {
  const Picture black = Picture::allocate(size, memory);
  std::fill_n(black.pixels, pixel_count(size), 0);
  return black;
}

/// Copies `area` of the turned image, with black where it reaches past the edges.
Picture gather_area(const Picture& source, Orientation turn, Rect area, Scratch<Pixel>& memory) {
  const Picture out = black_picture(size_of_rect(area), memory);
  const Rect inside = overlap_of(area, whole_rect(turn.turned(source.size)));
  const std::ptrdiff_t step = (turn.transposed ? source.stride : 1) * (turn.mirror_x ? -1 : 1);
  for (int y = inside.y; y < inside.y + inside.height; ++y) {
    const Rect start = turn.to_stored({inside.x, y, 1, 1}, source.size);
    const Pixel* in = source.at(start.x, start.y);
    Pixel* row = out.at(inside.x - area.x, y - area.y);
    for (int x = 0; x < inside.width; ++x) row[x] = in[x * step];
  }
  return out;
}

}  // namespace

std::shared_ptr<Scratch<Pixel>> Renderer::free_memory() {
  // A table may hold many pictures at once, but should not keep their memory for good.
  constexpr std::size_t kMostKept = 8;
  for (const auto& memory : pool_) {
    if (memory.use_count() == 1) return memory;
  }
  auto memory = std::make_shared<Scratch<Pixel>>();
  if (pool_.size() < kMostKept) pool_.push_back(memory);
  return memory;
}

HeldPicture Renderer::render(HeldPicture image, const Program& program, const Picture& other) {
  for (const Operation& operation : program.operations) {
    const auto run = [&](Scratch<Pixel>& memory) {
      return run_operation(operation, image, other, program.tables.data(), memory);
    };
    const auto* op = std::get_if<ResampleOp>(&operation);
    image = op != nullptr ? resample(*op, image) : hold(run);
  }
  return image;
}

HeldPicture Renderer::resample(const ResampleOp& op, const HeldPicture& source) {
  const Rect area = upright_area(op);
  if (is_empty_rect(area)) {
    return hold([&](auto& memory) { return black_picture(size_of_rect(op.window), memory); });
  }
  const Size size = size_of_rect(area);
  const bool in_place = op.orientation == 1 && op.grey != GreyAt::before_resize &&
                        size_of_rect(overlap_of(area, whole_rect(source.size))) == size &&
                        (op.grey == GreyAt::never || !only_crops(op));
  const auto gather = [&](Scratch<Pixel>& memory) {
    return gather_area(source, Orientation::from_exif(op.orientation), area, memory);
  };
  HeldPicture image =
      in_place ? HeldPicture{{source.at(area.x, area.y), source.stride, whole_rect(size), size},
                             source.memory}
               : hold(gather);
  if (op.grey == GreyAt::before_resize) make_grey(image);
  if (!only_crops(op)) {
    horizontal_.compute(ResizeAxis::across(op), op.flip_x);
    vertical_.compute(ResizeAxis::down(op), op.flip_y);
    image = hold([&](Scratch<Pixel>& memory) {
      return detail::resample(image, horizontal_, vertical_, resample_memory_, memory);
    });
  }
  if (op.grey == GreyAt::after_resize) make_grey(image);
  return image;
}

}  // namespace pinfeed::vision::detail
