#include "program/program.hpp"

#include "program/ops/pillow/resize_axis.hpp"
#include "program/orientation.hpp"

namespace pinfeed::vision::detail {

Rect upright_area(const ResampleOp& op) {
  const Taps x = ResizeAxis::across(op).reach();
  const Taps y = ResizeAxis::down(op).reach();
  return {op.crop.x + x.first, op.crop.y + y.first, x.count, y.count};
}

bool only_crops(const ResampleOp& op) {
  const Size size = size_of_rect(op.crop);
  return !op.flip_x && !op.flip_y && op.part_across.is_whole() && op.part_down.is_whole() &&
         Size(op.resized_height, op.resized_width) == size && op.window.x == 0 &&
         op.window.y == 0 && size_of_rect(op.window) == size;
}

Rect Program::read_area(Size input) const {
  const ResampleOp* op = first_resample();
  if (op == nullptr) return whole_rect(input);
  return overlap_of(Orientation::from_exif(op->orientation).to_stored(upright_area(*op), input),
                    whole_rect(input));
}

}  // namespace pinfeed::vision::detail
