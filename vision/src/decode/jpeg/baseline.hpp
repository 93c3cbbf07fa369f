#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

namespace pinfeed::vision::detail {

/// A progressive JPEG as a baseline one with the same coefficients, and so the same pixels. Its
/// only metadata is `orientation`. Empty for one that is damaged, neither grey nor YCbCr, or
/// incomplete, which libjpeg smooths. `file` must have passed read_image_header().
std::vector<std::byte> as_baseline(std::span<const std::byte> file, std::uint8_t orientation);

}  // namespace pinfeed::vision::detail
