#pragma once

#include <cstddef>
#include <cstdint>

namespace pinfeed::vision::detail {

/// The colour types of IHDR.
enum class PngColour : std::uint8_t { grey = 0, rgb = 2, palette = 3, grey_alpha = 4, rgba = 6 };

/// The byte that begins a row.
enum class PngFilter : std::uint8_t { none, sub, up, average, paeth };

/// A chunk's length and name before its data, and the CRC behind.
inline constexpr std::uint32_t kChunkFrameBytes = 12;
/// Around the deflate blocks: zlib's header, and the Adler-32 of the inflated bytes.
inline constexpr std::uint32_t kZlibHeaderBytes = 2;
inline constexpr std::uint32_t kAdlerBytes = 4;

/// A PNG that is not interlaced, and whose chunks libpng accepts. Its *stream* is the data of its
/// IDAT chunks, joined.
struct PngLayout {
  std::int32_t width = 0;
  std::int32_t height = 0;
  PngColour colour = PngColour::grey;
  std::uint8_t sample_bits = 0;
  std::uint16_t palette_count = 0;
  // Places in the file.
  /// 0 with the colour `palette` keeps the indices, as grey levels.
  std::uint32_t palette_at = 0;
  std::uint32_t stream_at = 0;
  std::uint32_t stream_bytes = 0;
  std::uint32_t chunk_count = 0;
  /// The length of every IDAT chunk but the last, or 0 if they differ.
  std::uint32_t chunk_bytes = 0;

  constexpr bool has_rgb() const { return colour == PngColour::rgb || colour == PngColour::rgba; }
  constexpr int channels() const {
    return (has_rgb() ? 3 : 1) + (colour >= PngColour::grey_alpha ? 1 : 0);
  }
  /// A *unit* is what a filter steps by: a pixel, or a byte of several pixels.
  constexpr int unit_bytes() const { return (channels() * sample_bits + 7) / 8; }
  constexpr int pixels_per_unit() const { return sample_bits < 8 ? 8 / sample_bits : 1; }
  constexpr int units_of(int pixels) const {
    return (pixels + pixels_per_unit() - 1) / pixels_per_unit();
  }
  /// From one channel's high byte to the next one's.
  constexpr int sample_bytes() const { return sample_bits == 16 ? 2 : 1; }
  /// With its filter byte.
  constexpr int row_bytes() const { return 1 + units_of(width) * unit_bytes(); }
  constexpr std::size_t inflated_bytes() const {
    return static_cast<std::size_t>(row_bytes()) * height;
  }

  /// Whether the GPU takes it. One that it takes needs under 512 MiB of scratch memory.
  constexpr bool suits_kernels() const {
    // Rows and uneven chunks are passed one after the other, so a worker is faster with very many.
    constexpr int kMostInTurn = 16384;
    return width <= kMostInTurn && height <= kMostInTurn && width * height <= 48 << 20 &&
           chunk_count <= (chunk_bytes == 0 ? kMostInTurn : 1 << 20) && stream_bytes <= 64 << 20 &&
           inflated_bytes() <= 128 << 20;
  }

  /// The Pixel that a grey level or an index stands for. Past the palette it is black.
  constexpr std::uint32_t pixel_of(unsigned sample, const std::uint8_t* file) const {
    if (colour != PngColour::palette) {
      const unsigned white = sample_bits < 8 ? (1U << sample_bits) - 1 : 255;
      return (sample & white) * (255 / white) * 0x010101U;
    }
    if (palette_at == 0) return sample * 0x010101U;
    if (sample >= palette_count) return 0;
    const std::uint8_t* entry = file + palette_at + std::size_t{3} * sample;
    return entry[0] | entry[1] << 8 | entry[2] << 16;
  }
};

}  // namespace pinfeed::vision::detail
