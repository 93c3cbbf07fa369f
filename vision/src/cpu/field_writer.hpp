#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include "cpu/raster.hpp"

namespace pinfeed::vision::detail {

/// Writes a whole image as height, width, channels.
void write_interleaved(const Raster& image, int channels, std::uint8_t* out);

/// Turns a view's finished pixels into its field's dtype and layout.
class FieldWriter {
 public:
  explicit FieldWriter(ViewFormat format);

  void write(const Raster& image, std::byte* out) const;

 private:
  /// What each level of each channel becomes.
  template <class T>
  using Levels = std::array<std::array<T, 256>, 3>;

  ViewFormat format_;
  Levels<float> floats_{};
  Levels<std::uint16_t> halves_{};
};

}  // namespace pinfeed::vision::detail
