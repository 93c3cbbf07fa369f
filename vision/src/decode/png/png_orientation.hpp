#pragma once

#include <cstdint>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// From the eXIf chunk, or the text chunks in which other programs keep EXIF and XMP. It unpacks
/// two of those at most, each to no more than max_header_bytes.
std::uint8_t read_png_orientation(FileBytes file, const DecodeOptions& options);

}  // namespace pinfeed::vision::detail
