#include "table/padding.hpp"

#include <pinfeed/detail/messages.hpp>

namespace pinfeed::vision::detail {

void check_room(Size room) {
  // What the kernels can count.
  constexpr std::size_t kMostPixels = std::size_t{1} << 28;
  if (pixel_count(room) <= kMostPixels) return;
  pinfeed::detail::fail(
      "this batch would be padded to images of {} x {} pixels, and the limit is {}.\n"
      "  Limit their long side, or make the batch a list.",
      room.width, room.height, kMostPixels);
}

void pad_placement(Placement image, Size room, Extent fill, std::vector<Placement>& placements) {
  check_room(room);
  const auto step = static_cast<int>(image.across.strides[0]);
  const int planes = step == 1 ? image.channels : 1;
  image.down.strides[0] = std::int64_t{step} * room.width;
  if (step == 1) image.channel_stride = static_cast<std::int64_t>(pixel_count(room));
  placements.push_back(image);

  const auto [height, width] = size_of_rect(image.part);
  for (const Rect strip : {Rect{width, 0, room.width - width, height},
                           Rect{0, height, room.width, room.height - height}}) {
    for (int plane = 0; plane < planes && !is_empty_rect(strip); ++plane) {
      placements.push_back(
          {.content = Content::constant,
           .element_bytes = image.element_bytes,
           .part = {0, 0, step * strip.width, strip.height},
           .tensor = image.tensor,
           .layer = image.layer,
           .offset = image.offset_of(strip.x, strip.y) + plane * image.channel_stride,
           .across = {{1}},
           .down = image.down,
           .values = fill});
    }
  }
}

}  // namespace pinfeed::vision::detail
