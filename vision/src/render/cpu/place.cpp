#include "render/cpu/place.hpp"

#include <algorithm>

namespace pinfeed::vision::detail {
namespace {

/// `Step` is 1 for planes, and 3 for interleaved channels.
template <int Step, class Element>
void place_row_of_three(const Pixel* row, int width, const Element* __restrict levels,
                        Element* __restrict to, std::int64_t channel_stride) {
  for (int x = 0; x < width; ++x, to += Step) {
    const Pixel pixel = row[x];
    to[0] = levels[byte_of(pixel, 0)];
    to[channel_stride] = levels[256 + byte_of(pixel, 1)];
    to[2 * channel_stride] = levels[512 + byte_of(pixel, 2)];
  }
}

/// Of one channel of levels, or of a float plane.
template <class Element>
void place_row_of_one(const Placement& place, const Pixel* row, const Element* __restrict levels,
                      Element* __restrict to) {
  const auto fill = [&, step = place.across.strides[0]](const auto& value) {
    for (int x = 0; x < place.part.width; ++x) to[x * step] = static_cast<Element>(value(row[x]));
  };
  if (place.content == Content::pixels)
    return fill([&](Pixel pixel) { return levels[byte_of(pixel, place.first_channel)]; });
  if (place.rounding == DType::float32)
    return fill([](Pixel pixel) { return bits_of(unpack_float(pixel)); });
  fill([&](Pixel pixel) { return rounded_bits(unpack_float(pixel), place.rounding); });
}

template <class Element>
void place_pixels(const Placement& place, const Element* values, const Picture& picture,
                  const Picture& partner, Element* tensor) {
  const Rect part = place.part;
  const bool is_fast = place.is_plain() && place.channels == 3;
  const bool is_single =
      place.across.is_straight() && (place.content == Content::floats ||
                                     (place.content == Content::pixels && place.channels == 1));
  for (int y = 0; y < part.height; ++y) {
    const Pixel* row = picture.at(part.x, part.y + y);
    if (is_single) {
      place_row_of_one(place, row, values, tensor + place.offset_of(0, y));
    } else if (!is_fast) {
      const Pixel* partners = place.partner < 0 ? row : partner.at(part.x, part.y + y);
      for (int x = 0; x < part.width; ++x) place.write(tensor, values, x, y, row[x], partners[x]);
    } else if (place.across.strides[0] == 1) {
      place_row_of_three<1>(row, part.width, values, tensor + place.offset_of(0, y),
                            place.channel_stride);
    } else {
      place_row_of_three<3>(row, part.width, values, tensor + place.offset_of(0, y), 1);
    }
  }
}

template <class Element>
void place_values(const Placement& place, const Element* values, Element* tensor) {
  const int width = place.part.width;
  const bool is_constant = place.content == Content::constant;
  const bool is_dense = place.across.is_straight() && place.across.strides[0] == 1;
  for (int y = 0; y < place.part.height; ++y, values += is_constant ? 0 : width) {
    if (!is_dense) {
      for (int x = 0; x < width; ++x) tensor[place.offset_of(x, y)] = values[is_constant ? 0 : x];
    } else if (is_constant) {
      std::fill_n(tensor + place.offset_of(0, y), width, *values);
    } else {
      std::copy_n(values, width, tensor + place.offset_of(0, y));
    }
  }
}

}  // namespace

void place_on_cpu(const Placement& place, const std::byte* values, const Picture& picture,
                  const Picture& partner, void* tensor) {
  with_element(place.element_bytes, [&]<class Element>(Element) {
    const auto* table = reinterpret_cast<const Element*>(values);
    if (place.program < 0) return place_values(place, table, static_cast<Element*>(tensor));
    place_pixels(place, table, picture, partner, static_cast<Element*>(tensor));
  });
}

void erase_on_cpu(const Placement& place, std::span<const Erasure> erasures, void* tensor) {
  for (const Erasure& erasure : erasures) {
    const NoiseTable& noise = NoiseTable::get();
    for (int pixel = 0; pixel < erasure.pixels(); ++pixel)
      erasure.write(pixel, place, noise, tensor);
  }
}

}  // namespace pinfeed::vision::detail
