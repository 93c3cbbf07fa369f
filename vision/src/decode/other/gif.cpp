#include <gif_lib.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <vector>

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {
namespace {

/// giflib reading the first frame from memory.
class GifReader {
 public:
  explicit GifReader(FileBytes file) : file_(file) {
    int error = 0;
    gif_ = DGifOpen(this, read_input, &error);
    if (gif_ == nullptr) fail(error);
  }
  GifReader(const GifReader&) = delete;
  GifReader& operator=(const GifReader&) = delete;
  ~GifReader() { DGifCloseFile(gif_, nullptr); }

  /// Reads up to the frame's pixels. A frame that reaches past the canvas widens it.
  Size read_header(const DecodeOptions& options) {
    for (GifRecordType record{}; record != IMAGE_DESC_RECORD_TYPE;) {
      const int status = DGifGetRecordType(gif_, &record);
      // Pillow skips stray bytes between blocks.
      if (gif_->Error == D_GIF_ERR_WRONG_RECORD) {
        gif_->Error = D_GIF_SUCCEEDED;
      } else {
        expect(status);
      }
      if (record == TERMINATE_RECORD_TYPE) refuse_damaged("GIF", "it has no frame");
      if (record == EXTENSION_RECORD_TYPE) read_extension();
      check_header_bytes(offset_, options);
    }
    expect(DGifGetImageDesc(gif_));
    const GifImageDesc& frame = gif_->Image;
    if (frame.Width < 1 || frame.Height < 1) refuse_damaged("GIF", "its first frame is empty");
    return checked_size(std::max(gif_->SWidth, frame.Left + frame.Width),
                        std::max(gif_->SHeight, frame.Top + frame.Height), options);
  }

  /// Transparent pixels keep their palette entry's colour, as in Pillow.
  void read_pixels(const Picture& raster) {
    const std::array<Pixel, 256> colours = palette();
    std::fill_n(raster.pixels, pixel_count(raster.size), colours[transparent_index_]);

    const GifImageDesc& frame = gif_->Image;
    std::vector<GifPixelType> line(static_cast<std::size_t>(frame.Width));
    const auto read_lines = [&](int first, int step) {
      for (int y = first; y < frame.Height; y += step) {
        expect(DGifGetLine(gif_, line.data(), frame.Width));
        std::ranges::transform(line, raster.at(frame.Left, frame.Top + y),
                               [&](GifPixelType index) { return colours[index]; });
      }
    };
    read_lines(0, frame.Interlace ? 8 : 1);
    for (int step = 8; frame.Interlace && step > 1; step /= 2) read_lines(step / 2, step);
  }

 private:
  void read_extension() {
    int code = 0;
    GifByteType* block = nullptr;
    expect(DGifGetExtension(gif_, &code, &block));
    if (code == GRAPHICS_EXT_FUNC_CODE && block != nullptr && block[0] >= 4 && block[1] % 2 == 1) {
      transparent_index_ = block[4];
    }
    while (block != nullptr) expect(DGifGetExtensionNext(gif_, &block));
  }

  std::array<Pixel, 256> palette() const {
    const ColorMapObject* map =
        gif_->Image.ColorMap != nullptr ? gif_->Image.ColorMap : gif_->SColorMap;
    std::array<Pixel, 256> colours{};
    for (int i = 0; i < (map != nullptr ? std::min(map->ColorCount, 256) : 256); ++i) {
      colours[i] = map != nullptr
                       ? rgb_pixel(map->Colors[i].Red, map->Colors[i].Green, map->Colors[i].Blue)
                       : grey_pixel(i);
    }
    return colours;
  }

  void expect(int status) const {
    if (status != GIF_OK) fail(gif_->Error);
  }

  [[noreturn]] void fail(int error) const {
    if (ran_out_) file_.truncated();
    const char* cause = GifErrorString(error);
    refuse_damaged("GIF", cause != nullptr ? cause : "it cannot be decoded");
  }

  static int read_input(GifFileType* gif, GifByteType* destination, int wanted) {
    auto& self = *static_cast<GifReader*>(gif->UserData);
    const auto count = static_cast<std::size_t>(wanted);
    self.ran_out_ = !self.file_.holds(self.offset_, count);
    if (self.ran_out_) return 0;
    std::memcpy(destination, self.file_.data() + self.offset_, count);
    self.offset_ += count;
    return wanted;
  }

  FileBytes file_;
  std::size_t offset_ = 0;
  bool ran_out_ = false;
  GifByteType transparent_index_ = 0;
  GifFileType* gif_ = nullptr;
};

Picture decode_gif(FileBytes file, const ImageHeader& header, Rect /*wanted*/,
                   Scratch<Pixel>& memory) {
  GifReader reader(file);
  const Size size =
      reader.read_header({.max_pixels = pixel_count(header.size), .max_header_bytes = file.size()});
  const Picture raster = Picture::allocate(size, memory);
  reader.read_pixels(raster);
  return raster;
}

}  // namespace

const Codec kGifCodec{
    [](FileBytes file) { return file.has_text(0, "GIF87a") || file.has_text(0, "GIF89a"); },
    [](FileBytes file, const DecodeOptions& options) {
      return ImageHeader{.size = GifReader(file).read_header(options)};
    },
    decode_gif,
};

}  // namespace pinfeed::vision::detail
