#pragma once

#include "program/ops/opencv/saturate.hpp"
#include "program/ops/pillow/level_ops.hpp"
#include "program/ops/pillow/resample_op.hpp"

// cv2.equalizeHist and CLAHE, on grey images. CLAHE counts the levels of each tile, makes a table
// from those counts, and mixes the tables of the four nearest tiles. Counts and tables are images
// with a column for each level and a row for each tile.

namespace pinfeed::vision::detail::opencv {

struct EqualizeOp {
  static constexpr Needs kNeeds = Needs::histogram;

  PINFEED_HD static int level(int v, int channel, const Statistics& image) {
    const auto& below = image.below[channel];
    const int lowest = image.level_of_rank(channel, 0);
    const std::uint32_t others = below[256] - below[lowest + 1];
    if (others == 0 || v < lowest) return v;
    const auto reached = static_cast<float>(below[v + 1] - below[lowest + 1]);
    return static_cast<int>(saturate(reached * (255 / static_cast<float>(others))));
  }
};

struct TileCountOp {
  static constexpr bool kIsHeavy = true;
  /// One thread reads a whole tile.
  static constexpr int kMostTilePixels = 1 << 18;
  Size size;
  Size tile;

  PINFEED_HD const Pixel* corner(const PixelGrid& image, int number) const {
    const int across = image.width / tile.width;
    return image.pixels + std::ptrdiff_t{number / across} * tile.height * image.stride +
           std::ptrdiff_t{number % across} * tile.width;
  }

  PINFEED_HD Pixel at(const PixelGrid& image, int level, int number) const {
    Pixel count = 0;
    const Pixel* row = corner(image, number);
    for (int y = 0; y < tile.height; ++y, row += image.stride) {
      for (int x = 0; x < tile.width; ++x) count += byte_of(row[x], 0) == level ? 1 : 0;
    }
    return count;
  }
};

struct TileTableOp {
  static constexpr bool kIsHeavy = true;
  int tile_pixels;
  /// What a level has more than this is spread over all levels.
  int limit;

  PINFEED_HD Pixel at(const PixelGrid& counts, int level, int number) const {
    int excess = tile_pixels;
    int reached = 0;
    for (int other = 0; other < 256; ++other) {
      const int kept = smaller(static_cast<int>(counts.at(other, number) & 0xffffff), limit);
      excess -= kept;
      reached += other <= level ? kept : 0;
    }
    reached += excess / 256 * (level + 1);
    if (const int rest = excess % 256; rest > 0) reached += smaller(rest, level / (256 / rest) + 1);
    return saturate(static_cast<float>(reached) * (255 / static_cast<float>(tile_pixels)));
  }
};

/// The tables are the program's second input.
struct TileMixOp {
  static constexpr bool kIsHeavy = true;
  /// How many tiles there are.
  Size grid;
  /// One over a tile's sides.
  float step_x;
  float step_y;

  struct Between {
    int first;
    int second;
    float share;

    PINFEED_HD Between(int at, float step, int count) {
      const float centre = static_cast<float>(at) * step - 0.5F;
      const float whole = floorf(centre);
      first = clamp_to(static_cast<int>(whole), 0, count - 1);
      second = smaller(static_cast<int>(whole) + 1, count - 1);
      share = centre - whole;
    }
  };

  PINFEED_HD Pixel at(const PixelGrid& image, int x, int y) const {
    const int level = byte_of(image.at(x, y), 0);
    const Between across(x, step_x, grid.width);
    const Between down(y, step_y, grid.height);
    const auto line = [&](int row) {
      const auto of = [&](int column) {
        return real_level(image.other().at(level, row * grid.width + column), 0);
      };
      return of(across.first) * (1 - across.share) + of(across.second) * across.share;
    };
    return grey_pixel(
        saturate(line(down.first) * (1 - down.share) + line(down.second) * down.share));
  }
};

}  // namespace pinfeed::vision::detail::opencv
