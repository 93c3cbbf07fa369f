#include <fmt/core.h>
#include <png.h>

#include <cstring>
#include <new>

#include <pinfeed/error.hpp>

#include "decode/codec.hpp"
#include "decode/png/png_orientation.hpp"

namespace pinfeed::vision::detail {
namespace {

ImageHeader read_png_header(FileBytes file, const DecodeOptions& options) {
  constexpr std::size_t kChunkFrameBytes = 12;
  const unsigned width = file.be32(16);
  const unsigned height = file.be32(20);
  if (!file.has_text(12, "IHDR")) refuse_damaged("PNG", "it does not begin with an IHDR chunk");
  ImageHeader header{.size = checked_size(width, height, options)};
  if (file.u8(24) == 16 && file.u8(25) == PNG_COLOR_TYPE_GRAY) check_deep_grey("PNG", options);

  for (std::size_t at = 8; file.holds(at, 8);) {
    if (file.has_text(at + 4, "IDAT") || file.has_text(at + 4, "IEND")) break;
    at += kChunkFrameBytes + file.be32(at);
    if (at <= file.size()) check_header_bytes(at, options);
  }
  if (options.exif_orientation) header.orientation = read_png_orientation(file, options);
  return header;
}

[[noreturn]] void refuse_mask(std::string_view cause) {
  throw SampleError(fmt::format(
      "the mask {}.\n  Save its class numbers, from 0 to 255, as a palette or 8-bit grey PNG.",
      cause));
}

/// Leaves one byte of each pixel, if that is all that the pixel says.
void keep_classes(Image& mask, std::size_t channels, std::size_t sample_bytes) {
  const std::size_t count = pixel_count({mask.height, mask.width});
  const bool has_alpha = channels % 2 == 0;
  const unsigned opaque = sample_bytes == 2 ? 0xffff : 0xff;
  for (std::size_t i = 0; i < count; ++i) {
    const auto sample = [&](std::size_t channel) -> unsigned {
      const std::uint8_t* at = &mask.pixels[(i * channels + channel) * sample_bytes];
      return sample_bytes == 2 ? at[0] << 8 | at[1] : at[0];
    };
    const unsigned level = sample(0);
    if (channels >= 3 && (sample(1) != level || sample(2) != level))
      refuse_mask(fmt::format("has colours, such as ({}, {}, {})", level, sample(1), sample(2)));
    if (has_alpha && sample(channels - 1) != opaque) refuse_mask("has alpha that is not opaque");
    if (level > 0xff) refuse_mask(fmt::format("is a 16-bit PNG that holds {}", level));
    mask.pixels[i] = static_cast<std::uint8_t>(level);
  }
  mask.pixels.resize(count);
}

/// libpng reading from memory. Its callbacks throw: it holds nothing that unwinding would lose.
class PngReader {
 public:
  explicit PngReader(FileBytes file)
      : file_(file),
        png_(png_create_read_struct(
            PNG_LIBPNG_VER_STRING, nullptr,
            [](png_structp, const char* cause) { refuse_damaged("PNG", cause); },
            [](png_structp, const char*) {})),
        info_(png_create_info_struct(png_)) {}
  PngReader(const PngReader&) = delete;
  PngReader& operator=(const PngReader&) = delete;
  ~PngReader() { png_destroy_read_struct(&png_, &info_, nullptr); }

  Picture decode(Size size, Scratch<Pixel>& memory) {
    read_info();
    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_filler(png_, 0, PNG_FILLER_AFTER);
    const Picture picture = Picture::allocate(size, memory);
    read_rows(reinterpret_cast<png_bytep>(picture.pixels), size.width * sizeof(Pixel), size.height);
    return picture;
  }

  Image decode_indices(Size size) {
    read_info();
    const int type = png_get_color_type(png_, info_);
    const int bits = png_get_bit_depth(png_, info_);
    if (type == PNG_COLOR_TYPE_GRAY && (bits == 2 || bits == 4)) {
      refuse_mask(fmt::format("is a PNG of {}-bit grey, whose levels some programs scale", bits));
    }
    png_set_packing(png_);
    // An index past the palette, such as 255, is a class like any other.
    png_set_check_for_invalid_index(png_, 0);
    Image mask{size.width, size.height, 1, {}};
    const std::size_t channels = png_get_channels(png_, info_);
    const std::size_t sample_bytes = bits == 16 ? 2 : 1;
    mask.pixels.resize(pixel_count(size) * channels * sample_bytes);
    read_rows(mask.pixels.data(), size.width * channels * sample_bytes, size.height);
    if (channels * sample_bytes > 1) keep_classes(mask, channels, sample_bytes);
    return mask;
  }

 private:
  struct AllRowsRead {};

  void read_info() {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, read_input);
    png_set_user_limits(png_, kMaxSide, kMaxSide);
    // Gamma, profiles and text change no pixel in Pillow, and some of them are compressed.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    // Pillow checks the header's checksums, but not the pixels'.
    png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);
  }

  void read_rows(png_bytep rows, std::size_t row_bytes, int height) {
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != row_bytes) {
      refuse_damaged("PNG", "its rows do not have the width that its header gives");
    }
    height_ = static_cast<png_uint_32>(height);
    try {
      for (int pass = 0; pass < passes; ++pass) {
        for (int y = 0; y < height; ++y) png_read_row(png_, rows + y * row_bytes, nullptr);
      }
    } catch (const AllRowsRead&) {  // NOLINT(bugprone-empty-catch): the image is whole
    }
  }

  /// libpng would go on to unpack whatever follows the last row, however long. Pillow does not.
  bool is_past_last_row() const {
    return png_get_current_row_number(png_) >= height_ ||
           png_get_current_pass_number(png_) >= PNG_INTERLACE_ADAM7_PASSES;
  }

  static void read_input(png_structp png, png_bytep destination, std::size_t count) {
    auto& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    if (self.is_past_last_row()) throw AllRowsRead();
    std::memcpy(destination, self.file_.part(self.offset_, count).data(), count);
    self.offset_ += count;
  }

  FileBytes file_;
  std::size_t offset_ = 0;
  png_uint_32 height_ = PNG_UINT_31_MAX;
  png_structp png_;
  png_infop info_;
};

}  // namespace

Image decode_png_indices(FileBytes file, Size size) { return PngReader(file).decode_indices(size); }

const Codec kPngCodec{
    [](FileBytes file) { return file.has_text(0, "\x89PNG\r\n\x1a\n"); },
    read_png_header,
    [](FileBytes file, const ImageHeader& header, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return PngReader(file).decode(header.size, memory);
    },
};

}  // namespace pinfeed::vision::detail
