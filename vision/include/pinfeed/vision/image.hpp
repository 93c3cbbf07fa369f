#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace pinfeed::vision {

/// A decoded image with 8 bits for each channel.
struct Image {
  int width = 0;
  int height = 0;
  /// 3 for RGB, 1 for grey.
  int channels = 3;
  /// Height, width, channels, without gaps.
  std::vector<std::uint8_t> pixels{};
};

/// How images are decoded, on the CPU and on the GPU alike. A file past one of the limits is
/// refused before memory is taken for it. Besides these limits, a side may have at most 1,048,576
/// pixels.
struct DecodeOptions {
  /// Turns each image upright before the first step, as its EXIF tag says, or else its XMP.
  bool exif_orientation = false;
  /// Width times height, of a file and of what a transform makes of it. The default is Pillow's.
  ///
  /// It also covers the buffer of a resize, which is the rows that it reads times the new width. A
  /// TIFF's tiles may cover four times as many pixels.
  std::size_t max_pixels = 178'956'970;
  /// The size of a file, and the sum of a TIFF's compressed strips, which may overlap.
  std::size_t max_file_bytes = std::size_t{1} << 30;
  /// The size of what comes before the first pixel: tables, profiles, thumbnails and comments. It
  /// also covers a TIFF's tags, and a PNG's unpacked EXIF or XMP. Later frames and colour profiles
  /// are never unpacked.
  std::size_t max_header_bytes = std::size_t{64} << 20;
  /// GPU memory in which a loader remembers where the pieces of each JPEG begin, so that later
  /// epochs decode faster. It never changes a pixel, even if a file changes.
  ///
  /// Allow 320 bytes for each 32 KB of a file, rounded up. With less, only the files that came
  /// first are remembered. Each loader takes the whole amount with its first batch, outside
  /// device_memory_limit_bytes. Each rank remembers only what it has decoded itself.
  std::size_t sync_points_bytes = 0;
  /// Refuses 16-bit grey, which otherwise keeps its high byte. Pillow clips it to white.
  bool refuse_deep_grey = false;
};

/// The pixels of Pillow's Image.open(file).convert("RGB"). The bytes tell the format: JPEG, PNG,
/// WebP, BMP, GIF, PNM, TIFF, PSD or TGA. Throws SampleError.
Image decode_image(std::span<const std::byte> file, const DecodeOptions& options = {});
/// Reads a file, and decodes it with decode_image().
Image read_image(const std::filesystem::path& file, const DecodeOptions& options = {});

/// Saves the image as a PNG, replacing `file`. Throws Error.
void write_png(const std::filesystem::path& file, const Image& image);
/// Saves the image as a JPEG, replacing `file`. Throws Error.
void write_jpeg(const std::filesystem::path& file, const Image& image, int quality = 90);

}  // namespace pinfeed::vision
