#include "program/view_format.hpp"

#include "program/rounding.hpp"

namespace pinfeed::vision::detail {

std::vector<std::byte> ViewFormat::levels() const {
  std::vector<std::byte> elements(size_of(dtype) * 256 * channels);
  for (int i = 0; i < 256 * channels; ++i) {
    const auto x = static_cast<float>(i % 256);
    const float scaled = by_reciprocal ? x * (1 / 255.0F) : x / 255;
    if (dtype == DType::uint8) {
      elements[i] = static_cast<std::byte>(i);
    } else {
      store_rounded(elements.data(), i, (scaled - mean[i / 256]) / std[i / 256], dtype);
    }
  }
  return elements;
}

Placement ViewFormat::placement(Size size) const {
  const std::int64_t step = channels_last ? channels : 1;
  return {.element_bytes = static_cast<int>(size_of(dtype)),
          .channels = channels,
          .part = whole_rect(size),
          .channel_stride = channels_last ? 1 : std::int64_t{size.width} * size.height,
          .across = {{step}},
          .down = {{step * size.width}}};
}

}  // namespace pinfeed::vision::detail
