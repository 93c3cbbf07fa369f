#include "cpu/view_renderer.hpp"

#include <algorithm>

#include "cpu/operation_loops.hpp"
#include "ops/orientation.hpp"

namespace pinfeed::vision::detail {
namespace {

/// What the plan reads, in the upright image and perhaps past its edges.
Rect upright_area(const ViewPlan& plan) {
  const Taps x = ResizeAxis::across(plan).reach();
  const Taps y = ResizeAxis::down(plan).reach();
  return {plan.crop.x + x.first, plan.crop.y + y.first, x.count, y.count};
}

void make_grey(const Raster& image) {
  for (int y = 0; y < image.size.height; ++y) {
    Pixel* row = image.at(0, y);
    std::transform(row, row + image.size.width, row, to_grey);
  }
}

Raster black_raster(Size size, Scratch<Pixel>& memory) {
  const Raster black = Raster::allocate(size, memory);
  std::fill_n(black.pixels, pixel_count(size), 0);
  return black;
}

/// Copies `area` of the turned image, with black where it reaches past the edges.
Raster gather_area(const Raster& source, Orientation turn, Rect area, Scratch<Pixel>& memory) {
  const Raster out = black_raster(size_of_rect(area), memory);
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

bool only_crops(const ViewPlan& plan) {
  const Size size = size_of_rect(plan.crop);
  return !plan.flip_x && !plan.flip_y && Size(plan.resized_height, plan.resized_width) == size &&
         plan.window.x == 0 && plan.window.y == 0 && size_of_rect(plan.window) == size;
}

}  // namespace

Rect stored_area(const ViewPlan& plan, Size stored) {
  const Rect area = Orientation::from_exif(plan.orientation).to_stored(upright_area(plan), stored);
  return overlap_of(area, whole_rect(stored));
}

Raster decode_for(std::span<const Program> programs, FileBytes file, const ImageHeader& header,
                  Scratch<Pixel>& memory) {
  Rect wanted;
  for (const Program& program : programs) {
    wanted = bounds_of(wanted, stored_area(program.first_pass(), header.size));
  }
  return header.codec->decode(file, header, wanted, memory);
}

Raster ViewRenderer::render(Raster source, const Program& program) {
  for (const Operation& operation : program.operations) {
    const auto* pass = std::get_if<ViewPlan>(&operation);
    source = pass != nullptr
                 ? run(*pass, source)
                 : run_operation(operation, source, program.tables.data(), next_result());
  }
  return source;
}

Raster ViewRenderer::run(const ViewPlan& plan, const Raster& source) {
  const Rect area = upright_area(plan);
  if (is_empty_rect(area)) return black_raster(size_of_rect(plan.window), next_result());

  const Size size = size_of_rect(area);
  const bool in_place = plan.orientation == 1 && plan.grey != GreyStep::before_resize &&
                        size_of_rect(overlap_of(area, whole_rect(source.size))) == size &&
                        (plan.grey == GreyStep::never || !only_crops(plan));
  Raster image = in_place ? Raster{source.at(area.x, area.y), source.stride, whole_rect(size), size}
                          : gather_area(source, Orientation::from_exif(plan.orientation), area,
                                        only_crops(plan) ? next_result() : gathered_);
  if (plan.grey == GreyStep::before_resize) make_grey(image);
  if (!only_crops(plan)) {
    horizontal_.compute(ResizeAxis::across(plan), plan.flip_x);
    vertical_.compute(ResizeAxis::down(plan), plan.flip_y);
    image = resample(image, horizontal_, vertical_, memory_, next_result());
  }
  if (plan.grey == GreyStep::after_resize) make_grey(image);
  return image;
}

}  // namespace pinfeed::vision::detail
