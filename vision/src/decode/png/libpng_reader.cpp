#include "decode/png/libpng_reader.hpp"

#include <png.h>

#include <cstring>
#include <new>

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {
namespace {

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

  std::vector<std::uint8_t> read_samples(Size size) {
    read_info();
    png_set_packing(png_);
    // An index past the palette, such as 255, is a class like any other.
    png_set_check_for_invalid_index(png_, 0);
    const std::size_t sample_bytes = png_get_bit_depth(png_, info_) == 16 ? 2 : 1;
    const std::size_t row_bytes = sample_bytes * png_get_channels(png_, info_) * size.width;
    std::vector<std::uint8_t> samples(row_bytes * size.height);
    read_rows(samples.data(), row_bytes, size.height);
    return samples;
  }

 private:
  struct AllRowsRead {};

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

bool libpng_accepts_header(FileBytes file) try {
  PngReader(file).read_info();
  return true;
} catch (const SampleError&) {
  return false;
}

Picture decode_with_libpng(FileBytes file, Size size, Scratch<Pixel>& memory) {
  return PngReader(file).decode(size, memory);
}

std::vector<std::uint8_t> read_samples_with_libpng(FileBytes file, Size size) {
  return PngReader(file).read_samples(size);
}

}  // namespace pinfeed::vision::detail
