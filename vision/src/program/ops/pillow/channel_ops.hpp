#pragma once

#include "program/pixel.hpp"

// Operations that look levels up in the program's tables, or join two images pixel by pixel.

namespace pinfeed::vision::detail {

/// Each channel takes the levels of any channel.
struct SwizzleOp {
  std::array<std::uint8_t, 3> sources;

  PINFEED_HD Pixel pixel(Pixel in) const {
    return make_pixel([&](int c) { return channel_of(in, sources[c]); });
  }
};

struct LookUpOp {
  /// Where the 256 pixels are in the tables. Each channel reads its own byte of them.
  int levels;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel in = image.at(x, y);
    return make_pixel([&](int c) {
      return byte_of(static_cast<Pixel>(image.tables[levels + byte_of(in, c)]), c);
    });
  }
};

/// Looks up the levels of both inputs.
struct PairLookUpOp {
  /// Where the 256 x 256 bytes are in the tables.
  int levels;
  /// 0 if all channels share them.
  int channel_stride_bytes;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const auto* table = reinterpret_cast<const std::uint8_t*>(image.tables + levels);
    const Pixel first = image.at(x, y);
    const Pixel second = image.other().at(x, y);
    return make_pixel([&](int c) {
      return table[channel_stride_bytes * c + 256 * byte_of(first, c) + byte_of(second, c)];
    });
  }
};

/// Takes one channel from the second input.
struct PutChannelOp {
  int channel;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel taken = 0xffU << 8 * channel;
    return (image.at(x, y) & ~taken) | (image.other().at(x, y) & taken);
  }
};

/// Image.blend, from the second input towards the image.
struct BlendOp {
  float factor;

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const Pixel base = image.other().at(x, y);
    const Pixel in = image.at(x, y);
    return make_pixel([&](int c) { return blend(byte_of(base, c), byte_of(in, c), factor); });
  }
};

}  // namespace pinfeed::vision::detail
