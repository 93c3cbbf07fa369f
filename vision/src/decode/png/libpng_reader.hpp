#pragma once

#include "decode/codec.hpp"

// libpng decides which PNGs are accepted, and words the errors. The faster decoders take only files
// that it would accept, and leave it all others.

namespace pinfeed::vision::detail {

/// Whether it accepts everything before the data of the first IDAT chunk.
bool libpng_accepts_header(FileBytes file);

Picture decode_with_libpng(FileBytes file, Size size, Scratch<Pixel>& memory);

/// The samples as they are stored, but that those of under 8 bits get a byte each.
std::vector<std::uint8_t> read_samples_with_libpng(FileBytes file, Size size);

}  // namespace pinfeed::vision::detail
