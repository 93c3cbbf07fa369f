#include <algorithm>
#include <array>
#include <vector>

#include "decode/other/stb.hpp"

// stb_image misplaces a palette that does not start at 0, and ignores a right-to-left origin. So it
// is given a header and a palette of our making, and its rows are mirrored afterwards.

namespace pinfeed::vision::detail {
namespace {

class TgaReader {
 public:
  static constexpr std::size_t kHeaderBytes = 18;

  explicit TgaReader(FileBytes file) : file_(file) {}

  /// TGA has no signature, so every field must have a value that the format allows.
  bool is_plausible() const {
    const auto is_among = [](unsigned value, std::initializer_list<unsigned> allowed) {
      return std::ranges::find(allowed, value) != allowed.end();
    };
    const bool is_palette_sound = has_palette()
                                      ? colours() > 0 && is_among(colour_bits(), {15, 16, 24, 32})
                                      : file_.u8(1) == 0 && first_colour() == 0 && colours() == 0;
    const bool is_depth_sound =
        (kind() == kIndexed && has_palette() && is_among(bits(), {8, 16})) ||
        (kind() == kColour && is_among(bits(), {15, 16, 24, 32})) ||
        (kind() == kGrey && is_among(bits(), {1, 8, 16}));
    const unsigned alpha_bits = descriptor() & 0x0f;
    const unsigned reserved_bits = descriptor() & 0xc0;
    return is_palette_sound && is_depth_sound && width() > 0 && height() > 0 && alpha_bits <= 8 &&
           reserved_bits == 0;
  }

  ImageHeader header(const DecodeOptions& options) const {
    require_stb("TGA");
    if (bits() == 1) refuse_unsupported("TGA", "1-bit pixels");
    if (bits() == 15 || (has_palette() && colour_bits() == 15))
      refuse_unsupported("TGA", "15-bit colours");
    if (has_palette() && kind() != kIndexed)
      refuse_unsupported("TGA", "a palette beside pixels that are no indexes");
    if (has_palette() && (bits() > 8 || first_colour() + colours() > kMostColours))
      refuse_unsupported("TGA", "a palette of over 256 colours");
    check_header_bytes(pixels_start(), options);
    return {.size = checked_size(width(), height(), options)};
  }

  Picture decode(Scratch<Pixel>& memory) const {
    const FileBytes pixels = file_.part(pixels_start(), stored_pixel_bytes());
    std::array<std::uint8_t, kHeaderBytes> head{};
    std::copy_n(file_.data(), head.size(), head.begin());
    head[0] = 0;  // no comment
    std::vector<std::uint8_t> palette;
    if (has_palette()) {
      // All 256 colours. Those that the file lacks are black, as in Pillow.
      std::ranges::copy(std::array<std::uint8_t, 4>{0, 0, 0, kMostColours >> 8}, &head[3]);
      palette.resize(kMostColours * colour_bytes());
      const FileBytes stored = file_.part(palette_start(), colours() * colour_bytes());
      std::copy_n(stored.data(), stored.size(), &palette[first_colour() * colour_bytes()]);
    }
    const Picture raster = decode_with_stb(
        "TGA", {{head.data(), head.size()}, {palette.data(), palette.size()}, pixels}, memory);
    for (int y = 0; is_right_to_left() && y < raster.size.height; ++y) {
      std::reverse(raster.at(0, y), raster.at(raster.size.width, y));
    }
    return raster;
  }

 private:
  static constexpr unsigned kIndexed = 1, kColour = 2, kGrey = 3, kRunLengths = 8;
  static constexpr unsigned kMostColours = 256;

  bool has_palette() const { return file_.u8(1) == 1; }
  unsigned kind() const { return file_.u8(2) & ~kRunLengths; }
  bool has_runs() const { return (file_.u8(2) & kRunLengths) != 0; }
  unsigned first_colour() const { return file_.le16(3); }
  unsigned colours() const { return file_.le16(5); }
  unsigned colour_bits() const { return file_.u8(7); }
  unsigned width() const { return file_.le16(12); }
  unsigned height() const { return file_.le16(14); }
  unsigned bits() const { return file_.u8(16); }
  unsigned descriptor() const { return file_.u8(17); }
  bool is_right_to_left() const { return (descriptor() & 0x10) != 0; }

  std::size_t colour_bytes() const { return colour_bits() / 8; }
  std::size_t palette_start() const { return kHeaderBytes + file_.u8(0); }
  std::size_t pixels_start() const { return palette_start() + colours() * colour_bytes(); }

  /// Walks the runs, each of which takes bytes of the file, so a tiny file ends this at once.
  std::size_t stored_pixel_bytes() const {
    const std::size_t pixel_bytes = bits() / 8;
    std::size_t left = std::size_t{width()} * height();
    if (!has_runs()) return left * pixel_bytes;
    const FileBytes runs = file_.from(pixels_start());
    std::size_t at = 0;
    while (left > 0) {
      if (!runs.holds(at, 1)) file_.truncated();
      const std::size_t count = (runs.u8(at) & 0x7f) + 1;
      const bool repeats = runs.u8(at) >= 0x80;
      if (count > left) refuse_damaged("TGA", "a run goes past the last pixel");
      left -= count;
      at += 1 + (repeats ? 1 : count) * pixel_bytes;
    }
    return at;
  }

  FileBytes file_;
};

}  // namespace

const Codec kTgaCodec{
    [](FileBytes file) {
      return file.size() >= TgaReader::kHeaderBytes && TgaReader(file).is_plausible();
    },
    [](FileBytes file, const DecodeOptions& options) { return TgaReader(file).header(options); },
    [](FileBytes file, const ImageHeader& /*header*/, Rect /*wanted*/, Scratch<Pixel>& memory) {
      return TgaReader(file).decode(memory);
    },
};

}  // namespace pinfeed::vision::detail
