#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <string>

#include "decode/other/stb.hpp"

// Reads the merged picture that follows the layers. stb_image knows only RGB, and changes the
// colours under a fourth channel, which Pillow does not. So it is given an RGB file with only the
// colour channels, and grey comes back as red.

namespace pinfeed::vision::detail {
namespace {

class PsdReader {
 public:
  explicit PsdReader(FileBytes file) : file_(file) {}

  ImageHeader header(const DecodeOptions& options) const {
    require_stb("PSD");
    if (file_.be16(4) != 1) refuse_unsupported("PSD", "the large document format, PSB");
    if (mode() != kGrey && mode() != kRgb) refuse_unsupported("PSD", mode_name());
    if (bits() != 8) refuse_unsupported("PSD", fmt::format("{}-bit samples", bits()));
    if (channels() < colour_channels()) refuse_damaged("PSD", "it has too few channels");
    // Layers are pixels, and are passed over without a look.
    check_header_bytes(layers_start(), options);
    const Size size = checked_size(width(), height(), options);
    if (compression() > kRunLengths) refuse_unsupported("PSD", "ZIP compression");
    // Pillow misreads these, so there are no pixels to be equal to.
    if (compression() == kRunLengths && channels() > (mode() == kRgb ? 4 : 1)) {
      refuse_unsupported("PSD", "run lengths with extra channels");
    }
    return {.size = size};
  }

  Picture decode(Scratch<Pixel>& memory) const {
    const std::size_t table_start = picture_start() + 2;
    const std::size_t table_bytes = compression() == kRunLengths ? std::size_t{2} * height() : 0;
    const std::size_t planes_start = table_start + channels() * table_bytes;
    std::size_t at = planes_start;
    std::size_t colours_end = 0;
    for (std::size_t channel = 0; channel < channels(); ++channel) {
      at = compression() == kRunLengths
               ? end_of_runs(file_.part(table_start + channel * table_bytes, table_bytes), at)
               : at + std::size_t{width()} * height();
      if (channel < colour_channels()) colours_end = at;
    }
    if (at > file_.size()) file_.truncated();

    // The header, three empty sections and the compression.
    std::array<std::uint8_t, kHeaderBytes + 14> head{};
    std::copy_n(file_.data(), kHeaderBytes, head.begin());
    head[12] = 0;
    head[13] = static_cast<std::uint8_t>(colour_channels());
    head[25] = kRgb;
    head.back() = static_cast<std::uint8_t>(compression());
    const Picture raster =
        decode_with_stb("PSD",
                        {{head.data(), head.size()},
                         file_.part(table_start, colour_channels() * table_bytes),
                         file_.part(planes_start, colours_end - planes_start)},
                        memory);
    if (mode() == kGrey) {
      std::for_each_n(raster.pixels, pixel_count(raster.size),
                      [](Pixel& pixel) { pixel = grey_pixel(channel_of(pixel, 0)); });
    }
    return raster;
  }

 private:
  static constexpr std::size_t kHeaderBytes = 26;
  static constexpr unsigned kGrey = 1, kRgb = 3;
  static constexpr unsigned kRunLengths = 1;

  std::size_t channels() const { return file_.be16(12); }
  unsigned height() const { return file_.be32(14); }
  unsigned width() const { return file_.be32(18); }
  unsigned bits() const { return file_.be16(22); }
  unsigned mode() const { return file_.be16(24); }
  std::size_t colour_channels() const { return mode() == kRgb ? 3 : 1; }

  std::string mode_name() const {
    switch (mode()) {
      case 0:
        return "1-bit pixels";
      case 2:
        return "a palette";
      case 4:
        return "CMYK";
      case 7:
        return "multichannel colour";
      case 8:
        return "duotone colour";
      case 9:
        return "Lab colour";
      default:
        return fmt::format("colour mode {}", mode());
    }
  }

  std::size_t after_section(std::size_t start) const { return start + 4 + file_.be32(start); }
  std::size_t layers_start() const { return after_section(after_section(kHeaderBytes)); }
  std::size_t picture_start() const { return after_section(layers_start()); }
  unsigned compression() const { return file_.be16(picture_start()); }

  /// Of the channel at `at`, whose rows have the sizes in `table`. stb_image ignores that table, so
  /// each row must fill its size and its width exactly.
  std::size_t end_of_runs(FileBytes table, std::size_t at) const {
    for (std::size_t y = 0; y < height(); ++y) {
      const std::size_t end = at + table.be16(2 * y);
      if (end > file_.size()) file_.truncated();
      std::size_t count = 0;
      while (at < end) {
        const unsigned code = file_.u8(at++);
        if (code == 128) continue;
        count += code < 128 ? code + 1 : 257 - code;
        at += code < 128 ? code + 1 : 1;
      }
      if (at != end || count != width()) {
        refuse_damaged("PSD", fmt::format("the runs of row {} do not make {} pixels", y, width()));
      }
    }
    return at;
  }

  FileBytes file_;
};

}  // namespace

const Codec kPsdCodec{
    [](FileBytes file) { return file.has_text(0, "8BPS"); },
    [](FileBytes file, const DecodeOptions& options) { return PsdReader(file).header(options); },
    [](FileBytes file, const ImageHeader& /*header*/, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return PsdReader(file).decode(memory);
    },
};

}  // namespace pinfeed::vision::detail
