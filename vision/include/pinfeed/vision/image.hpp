#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <vector>

namespace pinfeed::vision {

struct Image {
  int width = 0;
  int height = 0;
  /// 3 for RGB, 1 for grey.
  int channels = 3;
  /// Height, width, channels, without gaps.
  std::vector<std::uint8_t> pixels{};
};

/// A file past one of the limits is refused before memory is taken for it.
struct DecodeOptions {
  /// Turns each image upright, as its EXIF tag says, before anything else.
  bool exif_orientation = false;
  /// Width times height, of a file and of what a transform makes of it. The default is Pillow's.
  std::size_t max_pixels = 178'956'970;
  std::size_t max_file_bytes = std::size_t{1} << 30;
  /// Of what comes before the first pixel: tables, profiles, thumbnails, comments.
  std::size_t max_header_bytes = std::size_t{64} << 20;
  /// GPU memory in which a loader remembers where each JPEG's blocks begin, so that later epochs
  /// take less of its time. It holds one file of 32 KB in each 320 bytes, and changes no pixel.
  std::size_t sync_points_bytes = 0;
};

/// The pixels of Pillow's Image.open(file).convert("RGB"). The bytes tell the format: JPEG, PNG,
/// WebP, BMP, GIF, PNM, TIFF, PSD or TGA. Throws SampleError.
Image decode_image(std::span<const std::byte> file, const DecodeOptions& options = {});
Image read_image(const std::filesystem::path& file, const DecodeOptions& options = {});

/// Each replaces `file`. Throws Error.
void write_png(const std::filesystem::path& file, const Image& image);
void write_jpeg(const std::filesystem::path& file, const Image& image, int quality = 90);

}  // namespace pinfeed::vision
