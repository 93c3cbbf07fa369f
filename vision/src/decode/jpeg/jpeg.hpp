#pragma once

#include <optional>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// Whose Huffman decoder reads the scans.
enum class JpegEntropy { ours, libjpeg };

/// As Codec::decode. Nothing if ours meets damage, for which kJpegCodec turns to libjpeg's.
std::optional<Picture> decode_jpeg_with(JpegEntropy entropy, FileBytes file, Size size, Rect wanted,
                                        Scratch<Pixel>& memory);

}  // namespace pinfeed::vision::detail
