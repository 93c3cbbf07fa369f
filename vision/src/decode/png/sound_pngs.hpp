#pragma once

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// Whether PngRows::inflate() takes the file. Sound files are remembered by a hash, so that workers
/// inflate each only once in all epochs. If a hash collides, the decoder still finds the damage.
bool has_sound_stream(FileBytes file);

}  // namespace pinfeed::vision::detail
