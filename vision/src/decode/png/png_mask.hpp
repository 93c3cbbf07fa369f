#pragma once

#include <optional>

#include "decode/codec.hpp"
#include "decode/png/png_layout.hpp"

namespace pinfeed::vision::detail {

/// One channel of class numbers: see decode_mask().
Image decode_png_indices(FileBytes file, Size size);

/// Gives those numbers as grey pixels. It can only decode.
extern const Codec kMaskCodec;

/// A mask that the kernels can decode.
struct MaskFile {
  /// Nothing for one that is left to a worker, as is any whose pixels could be a cause to refuse
  /// it.
  static std::optional<MaskFile> for_kernels(FileBytes file);

  Size size() const { return {layout.height, layout.width}; }

  FileBytes bytes;
  /// It keeps the indices.
  PngLayout layout;
};

}  // namespace pinfeed::vision::detail
