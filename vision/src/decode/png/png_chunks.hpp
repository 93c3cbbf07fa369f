#pragma once

#include <optional>

#include "decode/codec.hpp"
#include "decode/png/png_layout.hpp"

namespace pinfeed::vision::detail {

bool is_png(FileBytes file);

/// Nothing for a file that is left to libpng: one that is interlaced, or that libpng might refuse
/// even if its deflate blocks and its Adler-32 are sound.
std::optional<PngLayout> read_png_layout(FileBytes file);

/// Nothing, too, for a file that a worker decodes better than the GPU.
std::optional<PngLayout> read_layout_for_kernels(FileBytes file);

/// Whether every chunk up to IEND is whole and has its CRC. The file has a layout.
bool has_sound_chunks(FileBytes file);

/// Writes layout.stream_bytes bytes.
void join_png_stream(FileBytes file, const PngLayout& layout, std::uint8_t* stream);

}  // namespace pinfeed::vision::detail
