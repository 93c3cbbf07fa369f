#include <png.h>

#include <cstring>
#include <new>

#include "formats/codec.hpp"

namespace pinfeed::vision::detail {
namespace {

ImageHeader read_png_header(FileBytes file, const DecodeOptions& options) {
  constexpr std::size_t kChunkFrameBytes = 12;
  const unsigned width = file.be32(16);
  const unsigned height = file.be32(20);
  if (!file.has_text(12, "IHDR")) refuse_damaged("PNG", "it does not begin with an IHDR chunk");
  ImageHeader header{.size = checked_size(width, height, options)};

  bool in_header = true;
  for (std::size_t at = 8; file.holds(at, 8) && (in_header || options.exif_orientation);) {
    const std::size_t length = file.be32(at);
    if (file.has_text(at + 4, "IEND")) break;
    if (file.has_text(at + 4, "IDAT")) in_header = false;
    if (options.exif_orientation && file.has_text(at + 4, "eXIf") && file.holds(at + 8, length)) {
      header.orientation = exif_orientation_in(file.part(at + 8, length));
    }
    at += kChunkFrameBytes + length;
    if (in_header && at <= file.size()) check_header_bytes(at, options);
  }
  return header;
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

  Raster decode(Size size, Scratch<Pixel>& memory) {
    if (info_ == nullptr) throw std::bad_alloc();
    png_set_read_fn(png_, this, read_input);
    png_set_user_limits(png_, kMaxSide, kMaxSide);
    // Gamma, profiles and text change no pixel in Pillow, and some of them are compressed.
    png_set_keep_unknown_chunks(png_, PNG_HANDLE_CHUNK_NEVER, nullptr, -1);
    png_read_info(png_, info_);
    // Pillow checks the header's checksums, but not the pixels'.
    png_set_crc_action(png_, PNG_CRC_QUIET_USE, PNG_CRC_QUIET_USE);

    png_set_expand(png_);
    png_set_strip_16(png_);
    png_set_gray_to_rgb(png_);
    png_set_filler(png_, 0, PNG_FILLER_AFTER);
    const int passes = png_set_interlace_handling(png_);
    png_read_update_info(png_, info_);
    if (png_get_rowbytes(png_, info_) != static_cast<std::size_t>(size.width) * sizeof(Pixel)) {
      refuse_damaged("PNG", "its rows do not have the width that its header gives");
    }

    const Raster raster = Raster::allocate(size, memory);
    for (int pass = 0; pass < passes; ++pass) {
      for (int y = 0; y < size.height; ++y) {
        png_read_row(png_, reinterpret_cast<png_bytep>(raster.at(0, y)), nullptr);
      }
    }
    return raster;
  }

 private:
  static void read_input(png_structp png, png_bytep destination, std::size_t count) {
    auto& self = *static_cast<PngReader*>(png_get_io_ptr(png));
    std::memcpy(destination, self.file_.part(self.offset_, count).data(), count);
    self.offset_ += count;
  }

  FileBytes file_;
  std::size_t offset_ = 0;
  png_structp png_;
  png_infop info_;
};

}  // namespace

const Codec kPngCodec{
    [](FileBytes file) { return file.has_text(0, "\x89PNG\r\n\x1a\n"); },
    read_png_header,
    [](FileBytes file, const ImageHeader& header, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return PngReader(file).decode(header.size, memory);
    },
};

}  // namespace pinfeed::vision::detail
