#pragma once

#include <initializer_list>
#include <string_view>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// Refuses `format` by name in a build without stb_image.
void require_stb(std::string_view format);

/// Decodes the TGA or PSD file that `parts` make when joined. stb_image trusts a header's sizes and
/// makes up what a file lacks, so the caller has checked that the parts hold every pixel.
Picture decode_with_stb(std::string_view format, std::initializer_list<FileBytes> parts,
                        Scratch<Pixel>& memory);

}  // namespace pinfeed::vision::detail
