#pragma once

#include <cstddef>
#include <span>
#include <vector>

namespace pinfeed::vision::detail {

/// A progressive JPEG as a baseline one with the same coefficients and EXIF, and so the same
/// pixels. Empty for one that is damaged, neither grey nor YCbCr, or incomplete, which libjpeg
/// smooths.
std::vector<std::byte> as_baseline(std::span<const std::byte> file);

}  // namespace pinfeed::vision::detail
