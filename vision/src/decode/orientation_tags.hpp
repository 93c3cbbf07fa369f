#pragma once

#include <cstdint>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// The orientation, 1 to 8, that Pillow's exif_transpose() finds in an EXIF block and an XMP
/// packet. XMP counts only if EXIF has no such tag. Either may be empty or damaged.
std::uint8_t orientation_in(FileBytes exif, FileBytes xmp);

}  // namespace pinfeed::vision::detail
