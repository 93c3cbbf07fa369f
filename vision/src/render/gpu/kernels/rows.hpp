#pragma once

#include "decode/jpeg/kernels/reader.hpp"
#include "render/gpu/kernels/readers.hpp"

namespace pinfeed::vision::detail::gpu {

/// EXIF orientations 5 to 8 swap the axes.
PINFEED_HD Point oriented_size(Point stored, int orientation) {
  return orientation >= 5 ? Point{stored.y, stored.x} : stored;
}

/// Where a pixel of the oriented image, of `size`, is stored.
PINFEED_HD Point stored_point(Point point, Point size, int orientation) {
  const bool mirror_x = orientation % 4 >= 2;
  const bool mirror_y = (orientation - 1) % 4 >= 2;
  if (mirror_x) point.x = size.x - 1 - point.x;
  if (mirror_y) point.y = size.y - 1 - point.y;
  return orientation >= 5 ? Point{point.y, point.x} : point;
}

/// Upsampling, colour conversion, orientation, crop and the horizontal half of the resize. A block
/// owns a tile: a few rows of a crop, and a run of output columns. It converts the tile's
/// source pixels into shared memory; a thread then owns one output column of half the rows.
template <class Reader>
struct RowsKernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerProcessor = 8;
  static constexpr int kTileRows = 8;
  /// In source pixels. Most crops of photos sized for training fit in one tile's width.
  static constexpr int kTileWidth = 640;
  /// A tile's source begins and ends at multiples of four.
  static constexpr int kMaxTaps = kTileWidth - 8;

  struct Shared {
    alignas(16) std::array<std::array<std::uint32_t, kTileWidth>, kTileRows> pixels;
  };

  static std::uint32_t grid(const KernelArgs& args) { return args.tiles.count; }

  /// The most output columns whose source fits in a tile.
  static int max_columns(const ResizeAxis& axis) {
    const double columns = (kMaxTaps - axis.max_taps()) / axis.scale() + 1;
    return static_cast<int>(std::min<double>(columns, axis.outputs()));
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const KernelArgs& args,
                             std::uint32_t block) {
    const ResampleWork& work = args.resamples[args.owner_of_tile(block)];
    const Tile tile =
        locate(args, work, static_cast<int>(args.tiles.first + block - work.tiles.first));
    team.each([&](int thread) {
      if constexpr (std::is_same_v<Reader, PictureReader>) {
        if (const int earlier = work.source.resample; earlier >= 0)
          return convert<true>(shared, ResizedRows(args, args.resamples[earlier]), work, tile,
                               thread);
      }
      if (work.op.orientation == 1) {
        convert<true>(shared, reader_of(args, work.source), work, tile, thread);
      } else {
        convert<false>(shared, reader_of(args, work.source), work, tile, thread);
      }
    });
    team.each([&](int thread) { resize(shared, args, work, tile, thread); });
  }

 private:
  static constexpr int kRowsPerThread = 4;

  struct Tile {
    /// Counted from the first row that the window reads.
    int first_row;
    int rows;
    int first_column;
    int columns;
    // Its source, in the oriented image.
    int left;
    int right;
  };

  PINFEED_HD static Reader reader_of(const KernelArgs& args, const ResampleSource& source) {
    if constexpr (std::is_same_v<Reader, JpegReader>) {
      return {args.jpegs, args.jpegs.images[source.jpeg]};
    } else {
      return {args, source.pixels, source.origin};
    }
  }

  PINFEED_HD static Tile locate(const KernelArgs& args, const ResampleWork& work, int number) {
    const int width = work.op.window.width;
    const int tiles_across = divide_up(width, work.tile_columns);
    Tile tile{};
    tile.first_row = number / tiles_across * kTileRows;
    tile.rows = smaller(work.rows.count - tile.first_row, kTileRows);
    tile.first_column = number % tiles_across * work.tile_columns;
    tile.columns = smaller(width - tile.first_column, work.tile_columns);
    const Taps* taps = args.at<Taps>(work.across.taps_at) + tile.first_column;
    tile.left = work.op.crop.x + taps[0].first;
    tile.right = work.op.crop.x + taps[tile.columns - 1].end();
    return tile;
  }

  template <bool Upright, class Source>
  PINFEED_HD static void convert(Shared& shared, const Source& reader, const ResampleWork& work,
                                 const Tile& tile, int thread) {
    constexpr int kThreadsPerRow = kThreads / kTileRows;
    const int orientation = work.op.orientation;
    const bool grey = work.op.grey == GreyAt::before_resize;
    const Point size =
        oriented_size({work.source.size.width, work.source.size.height}, orientation);
    const int row = thread / kThreadsPerRow;
    const int y = work.op.crop.y + work.rows.first + tile.first_row + row;
    // Only these pixels have been decoded. All others are black, or have no weight.
    const int begin = larger(tile.left, 0);
    const int end = row < tile.rows && y >= 0 && y < size.y ? smaller(tile.right, size.x) : 0;

    const int origin = tile.left & ~3;
    for (int x = origin + thread % kThreadsPerRow * 4; x < tile.right; x += kThreadsPerRow * 4) {
      Words4 pixels{};
      if (larger(x, begin) < smaller(x + 4, end)) {
        pixels = Upright ? upright_quad(reader, {x, y}, end)
                         : turned_quad(reader, {x, y}, begin, end, size, orientation);
      }
      if (grey) {
        PINFEED_UNROLL
        for (int i = 0; i < 4; ++i) pixels[i] = to_grey(pixels[i]);
      }
      store(&shared.pixels[row][x - origin], pixels);
    }
  }

  template <class Source>
  PINFEED_HD static Words4 upright_quad(const Source& reader, Point at, int end) {
    Words4 pixels = reader.quad(at.x, at.y);
    PINFEED_UNROLL
    for (int i = 1; i < 4; ++i) pixels[i] = at.x + i < end ? pixels[i] : 0;
    return pixels;
  }

  template <class Source>
  PINFEED_HD static Words4 turned_quad(const Source& reader, Point at, int begin, int end,
                                       Point size, int orientation) {
    Words4 pixels{};
    PINFEED_NO_UNROLL
    for (int x = at.x; x < at.x + 4; ++x) {
      std::uint32_t pixel = 0;
      if (x >= begin && x < end) {
        const Point stored = stored_point({x, at.y}, size, orientation);
        const Words4 quad = reader.quad(stored.x & ~3, stored.y);
        // An index known only at run time would move the arrays out of the registers.
        PINFEED_UNROLL
        for (int i = 0; i < 4; ++i) pixel = i == (stored.x & 3) ? quad[i] : pixel;
      }
      pixels = {{pixels[1], pixels[2], pixels[3], pixel}};
    }
    return pixels;
  }

  PINFEED_HD static void resize(const Shared& shared, const KernelArgs& args,
                                const ResampleWork& work, const Tile& tile, int thread) {
    constexpr int kThreadsPerGroup = kThreads / (kTileRows / kRowsPerThread);
    const int first_row = thread / kThreadsPerGroup * kRowsPerThread;
    if (first_row >= tile.rows) return;
    const int width = work.op.window.width;
    const bool flip = work.op.flip_x;
    const std::size_t pitch = work.narrowed.pitch();
    const Taps* all_taps = args.at<Taps>(work.across.taps_at);
    const std::int32_t* weights = args.at<std::int32_t>(work.across.weights_at);
    const int crop_start = work.op.crop.x - (tile.left & ~3);
    std::uint32_t* out =
        args.at<std::uint32_t>(work.narrowed.at) + (tile.first_row + first_row) * pitch;

    for (int column = tile.first_column + thread % kThreadsPerGroup;
         column < tile.first_column + tile.columns; column += kThreadsPerGroup) {
      const Taps taps = all_taps[column];
      std::array<PixelSum, kRowsPerThread> sums;
      PINFEED_NO_UNROLL
      for (int tap = 0; tap < taps.count; ++tap) {
        const int weight = weights[tap * width + column];
        PINFEED_UNROLL
        for (int i = 0; i < kRowsPerThread; ++i) {
          sums[i].add(shared.pixels[first_row + i][crop_start + taps.first + tap], weight);
        }
      }
      // There is room for whole tiles, so rows past the last need no test.
      PINFEED_UNROLL
      for (int i = 0; i < kRowsPerThread; ++i) {
        out[i * pitch + (flip ? width - 1 - column : column)] = sums[i].pixel();
      }
    }
  }
};

}  // namespace pinfeed::vision::detail::gpu
