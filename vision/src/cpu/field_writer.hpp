#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "cpu/raster.hpp"
#include "ops/erasure.hpp"
#include "ops/levels.hpp"

namespace pinfeed::vision::detail {

/// Writes a whole image as height, width, channels.
void write_interleaved(const Raster& image, int channels, std::uint8_t* out);

/// Turns a view's finished pixels into its field's dtype and layout.
class FieldWriter {
 public:
  explicit FieldWriter(ViewFormat format);

  void write(const Raster& image, std::span<const Erasure> erasures, std::byte* out) const;

 private:
  void convert(const Raster& image, std::byte* out) const;

  ViewFormat format_;
  Levels levels_;
  ElementFormat elements_;
};

}  // namespace pinfeed::vision::detail
