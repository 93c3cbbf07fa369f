#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <cstdlib>

#include "decode/codec.hpp"

// stb_image reads no run-length BMP, widens 5 and 6 bits unlike Pillow, and accepts truncation.

namespace pinfeed::vision::detail {
namespace {

enum BmpCompression : unsigned { kBmpPlain, kBmpRuns8, kBmpRuns4, kBmpBitFields };

constexpr std::size_t kBmpFileHeaderBytes = 14;

struct BmpLayout {
  std::int64_t width = 0;
  /// Negative if the top row comes first.
  std::int64_t height = 0;
  unsigned bits = 0;
  unsigned compression = kBmpPlain;
  std::array<std::uint32_t, 3> masks{0xff0000, 0xff00, 0xff};
  std::array<Pixel, 256> palette{};
  std::size_t pixels_offset = 0;

  bool has_runs() const { return compression == kBmpRuns8 || compression == kBmpRuns4; }
  std::size_t row_bytes() const { return (static_cast<std::size_t>(width) * bits + 31) / 32 * 4; }
  Pixel* row(const Picture& raster, int stored) const {
    return raster.at(0, height < 0 ? stored : raster.size.height - 1 - stored);
  }
};

void check_bmp_coding(const BmpLayout& bmp) {
  const unsigned bits = bmp.bits;
  const bool known = (bmp.compression == kBmpPlain && (bits == 1 || bits == 4 || bits == 8)) ||
                     (bmp.compression == kBmpRuns8 && bits == 8) ||
                     (bmp.compression == kBmpRuns4 && bits == 4) ||
                     ((bmp.compression == kBmpPlain || bmp.compression == kBmpBitFields) &&
                      (bits == 16 || bits == 24 || bits == 32));
  if (!known) {
    refuse_unsupported("BMP", fmt::format("compression {} at {} bits", bmp.compression, bits));
  }
}

BmpLayout read_bmp_layout(FileBytes file) {
  const unsigned info_bytes = file.le32(kBmpFileHeaderBytes);
  const bool os2 = info_bytes == 12;
  if (!os2 && (info_bytes < 40 || info_bytes > 124)) {
    refuse_unsupported("BMP", fmt::format("a header of {} bytes", info_bytes));
  }
  BmpLayout bmp;
  bmp.width = os2 ? file.le16(18) : file.le32(18);
  bmp.height = static_cast<std::int32_t>(os2 ? file.le16(20) : file.le32(22));
  bmp.bits = file.le16(os2 ? 24 : 28);
  bmp.compression = os2 ? kBmpPlain : file.le32(30);
  check_bmp_coding(bmp);

  std::size_t end = kBmpFileHeaderBytes + info_bytes;
  if (bmp.bits == 16) bmp.masks = {0x7c00, 0x3e0, 0x1f};
  if (bmp.compression == kBmpBitFields) {
    const std::array<std::uint32_t, 3> masks{file.le32(54), file.le32(58), file.le32(62)};
    if (masks != decltype(masks){}) bmp.masks = masks;
    end = std::max<std::size_t>(end, 66);
  }
  if (bmp.bits <= 8) {
    const std::size_t colours = os2 || file.le32(46) == 0 ? 1U << bmp.bits : file.le32(46);
    const std::size_t entry_bytes = os2 ? 3 : 4;
    for (std::size_t i = 0; i < std::min(colours, bmp.palette.size()); ++i) {
      const FileBytes entry = file.part(end + i * entry_bytes, 3);
      bmp.palette[i] = rgb_pixel(entry.u8(2), entry.u8(1), entry.u8(0));
    }
    end += colours * entry_bytes;
  }
  // Some writers give no offset, or forget to count the palette.
  const std::size_t given = file.le32(10);
  bmp.pixels_offset = given <= kBmpFileHeaderBytes + info_bytes ? end : given;
  return bmp;
}

unsigned bmp_channel(std::uint32_t value, std::uint32_t mask) {
  if (mask == 0) return 0;
  const int shift = std::countr_zero(mask);
  const std::uint64_t level = (value & mask) >> shift;
  return static_cast<unsigned>(mask >> shift == 255 ? level : level * 255 / (mask >> shift));
}

/// The `x`th palette index of `bits` bits.
unsigned packed_bmp_index(const std::uint8_t* packed, std::size_t x, unsigned bits) {
  return packed[x * bits / 8] >> (8 - bits - x * bits % 8) & ((1U << bits) - 1);
}

void read_bmp_row(const BmpLayout& bmp, const std::uint8_t* in, Pixel* out) {
  const auto width = static_cast<std::size_t>(bmp.width);
  if (bmp.bits <= 8) {
    for (std::size_t x = 0; x < width; ++x) out[x] = bmp.palette[packed_bmp_index(in, x, bmp.bits)];
  } else if (bmp.bits == 24) {
    for (std::size_t x = 0; x < width; ++x, in += 3) out[x] = rgb_pixel(in[2], in[1], in[0]);
  } else {
    for (std::size_t x = 0; x < width; ++x, in += bmp.bits / 8) {
      const FileBytes stored(in, bmp.bits / 8);
      const std::uint32_t value = bmp.bits == 16 ? stored.le16(0) : stored.le32(0);
      out[x] = rgb_pixel(bmp_channel(value, bmp.masks[0]), bmp_channel(value, bmp.masks[1]),
                         bmp_channel(value, bmp.masks[2]));
    }
  }
}

/// Pixels that the runs pass over have the first colour.
void read_bmp_runs(FileBytes file, const BmpLayout& bmp, const Picture& raster) {
  enum Escape : unsigned { kEndOfRow, kEndOfImage, kMove };
  const std::size_t width = raster.size.width;
  const std::size_t total = pixel_count(raster.size);
  const unsigned per_byte = 8 / bmp.bits;
  std::fill_n(raster.pixels, total, bmp.palette[0]);
  std::size_t place = 0;
  const auto put = [&](const std::uint8_t* packed, std::size_t i) {
    if (place >= total) return;
    bmp.row(raster, static_cast<int>(place / width))[place % width] =
        bmp.palette[packed_bmp_index(packed, i, bmp.bits)];
    ++place;
  };

  std::size_t claimed = 0;  // of this row
  for (std::size_t at = bmp.pixels_offset; place < total;) {
    const std::size_t count = file.u8(at++);
    const auto value = static_cast<std::uint8_t>(file.u8(at++));
    if (count > 0) {
      for (std::size_t i = 0; i < count && claimed < width; ++i, ++claimed)
        put(&value, i % per_byte);
    } else if (value == kEndOfRow) {
      place = (place + width - 1) / width * width;
      claimed = 0;
    } else if (value == kEndOfImage) {
      return;
    } else if (value == kMove) {
      place += file.u8(at) + file.u8(at + 1) * width;
      claimed = place % width;
      at += 2;
    } else {
      const std::size_t pixels = std::min<std::size_t>(value, total - place);
      const FileBytes literal = file.part(at, (pixels + per_byte - 1) / per_byte);
      for (std::size_t i = 0; i < pixels; ++i) put(literal.data(), i);
      claimed += value;
      at += literal.size() + literal.size() % 2;
    }
  }
}

ImageHeader read_bmp_header(FileBytes file, const DecodeOptions& options) {
  const BmpLayout bmp = read_bmp_layout(file);
  const Size size = checked_size(bmp.width, std::abs(bmp.height), options);
  // The last row need not be padded.
  const std::size_t plain_bytes = bmp.row_bytes() * static_cast<std::size_t>(size.height - 1) +
                                  (static_cast<std::size_t>(size.width) * bmp.bits + 7) / 8;
  if (!file.holds(bmp.pixels_offset, bmp.has_runs() ? 2 : plain_bytes)) file.truncated();
  check_header_bytes(bmp.pixels_offset, options);
  return {.size = size};
}

Picture decode_bmp(FileBytes file, const ImageHeader& header, Rect /*wanted*/,
                   Scratch<Pixel>& memory) {
  const BmpLayout bmp = read_bmp_layout(file);
  const Picture raster = Picture::allocate(header.size, memory);
  if (bmp.has_runs()) {
    read_bmp_runs(file, bmp, raster);
    return raster;
  }
  for (int y = 0; y < header.size.height; ++y) {
    const std::size_t offset = bmp.pixels_offset + static_cast<std::size_t>(y) * bmp.row_bytes();
    read_bmp_row(bmp, file.data() + offset, bmp.row(raster, y));
  }
  return raster;
}

}  // namespace

const Codec kBmpCodec{
    [](FileBytes file) { return file.has_text(0, "BM"); },
    read_bmp_header,
    decode_bmp,
};

}  // namespace pinfeed::vision::detail
