#pragma once

#include <optional>

#include "decode/codec.hpp"
#include "decode/png/png_layout.hpp"

namespace pinfeed::vision::detail {

bool is_png(FileBytes file);

/// Nothing for a file that is left to libpng: one that is interlaced, or that libpng might refuse
/// even if its deflate blocks and its Adler-32 are sound.
std::optional<PngLayout> read_png_layout(FileBytes file);

/// Whether the chunks from the first IDAT on have their CRCs, and reach IEND. No decoder asks for
/// that, but it finds ordinary damage in a small part of the time that inflating takes.
bool has_sound_stream(FileBytes file, const PngLayout& layout);

/// Writes layout.stream_bytes bytes.
void join_png_stream(FileBytes file, const PngLayout& layout, std::uint8_t* stream);

}  // namespace pinfeed::vision::detail
