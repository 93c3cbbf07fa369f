#pragma once

#include "decode/jpeg/kernels/chunk.hpp"
#include "decode/jpeg/kernels/idct.hpp"

namespace pinfeed::vision::detail::gpu {

/// Turns the indexed 8 x 8 blocks into samples. A thread owns one of them, from its bits to its
/// samples, so coefficients never reach device memory. A block of threads owns a tile: a run of
/// one component's blocks, which are alike in length.
struct BlocksKernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerProcessor = 6;

  struct Shared {
    AcTable codes;
    Dequantiser dequantiser;
    /// By place in the block, then by column_of(thread).
    alignas(16) std::array<std::int16_t, std::size_t{64} * kThreads> coefficients;
  };

  static std::uint32_t grid(const JpegArgs& args) { return args.block_tile_count; }

  PINFEED_HD static int count_tiles(const JpegWork& image, int component) {
    return divide_up(image.blocks_across(component) * image.blocks_down(component), kThreads);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const JpegArgs& args,
                             std::uint32_t block) {
    const std::uint32_t image_index = args.at<std::uint32_t>(args.block_tile_owners_at)[block];
    const JpegWork& image = args.images[image_index];
    const JpegTables& tables = args.tables(image_index);
    if (tables.damaged != 0) return;
    int tile = static_cast<int>(block - image.block_tiles.first);
    int c = 0;
    while (tile >= count_tiles(image, c)) tile -= count_tiles(image, c++);

    team.each([&](int thread) {
      copy_together(&shared.codes, &tables.codes[smaller(c, image.header.table_count - 1)].ac,
                    sizeof(AcTable), thread, kThreads);
      copy_together(&shared.dequantiser, &tables.dequantisers[c], sizeof(Dequantiser), thread,
                    kThreads);
      PINFEED_UNROLL
      for (int i = 0; i < 8; ++i)
        // NOLINTNEXTLINE(bugprone-implicit-widening-of-multiplication-result): a small index
        store(&shared.coefficients[8 * (i * kThreads + thread)], Words4{});
    });
    team.each([&](int thread) {
      const int number = tile * kThreads + thread;
      const int x = number % image.blocks_across(c);
      const int y = number / image.blocks_across(c);
      if (y < image.blocks_down(c) && !decode(shared, args, image, c, x, y, thread)) {
        set_bits(*image.rejection, 1);
      }
    });
  }

 private:
  /// Gives each thread of a warp a bank of its own.
  PINFEED_HD static int column_of(int thread) { return thread % 64 * 2 + thread / 64; }

  /// The place in the index of block (x, y) of component c.
  PINFEED_HD static int entry_of(const JpegWork& image, int c, int x, int y) {
    const JpegHeader& header = image.header;
    // The factors are 1 or 2, so each of these is both a shift and a mask.
    const int wide = header.components[c].across - 1;
    const int tall = header.components[c].down - 1;
    const int mcu = (y >> tall) * image.mcus.width + (x >> wide);
    const int first = c == 0 ? 0 : header.luma_blocks() + (c - 1) * header.chroma_blocks();
    return mcu * header.blocks_per_mcu() + first + ((y & tall) << wide) + (x & wide);
  }

  PINFEED_HD static bool decode(Shared& shared, const JpegArgs& args, const JpegWork& image, int c,
                                int x, int y, int thread) {
    const BlockEntry entry = args.at<BlockEntry>(image.index_at)[entry_of(image, c, x, y)];
    const auto* stream =
        args.at<std::uint32_t>(args.streams_at + std::size_t{image.chunks.first} * kStreamBytes);
    const std::size_t pitch = std::size_t{8} * image.blocks_across(c);
    std::uint8_t* samples = args.at<std::uint8_t>(image.plane_at[c]) + 8 * (y * pitch + x);

    std::int16_t* column = &shared.coefficients[column_of(thread)];
    const bool valid = read_coefficients(shared, stream, entry, column);
    BlockValues values;
    PINFEED_UNROLL
    for (std::size_t i = 0; i < 64; ++i) values[i] = column[i * kThreads];
    return inverse_dct(values, samples, pitch) && valid;
  }

  /// Stores a coefficient, and returns its square, or more than a block may have in all.
  PINFEED_HD static int put(std::int16_t* column, Dequantiser::Entry entry, int coefficient) {
    const int value = coefficient * entry.step;
    column[std::size_t{entry.place} * kThreads] = static_cast<std::int16_t>(value);
    const int size = smaller(value < 0 ? -value : value, kMaxBlockNorm + 1);
    return size * size;
  }

  PINFEED_HD static bool read_coefficients(const Shared& shared, const std::uint32_t* stream,
                                           BlockEntry entry, std::int16_t* column) {
    int energy = put(column, shared.dequantiser.entries[0], entry.dc);
    bool damaged = false;
    Symbol symbol;
    int last = 0;
    for (std::uint32_t position = entry.position; last < 63;) {
      BitWindow window(stream, position);
      // A window holds two codes with their values, however long.
      PINFEED_UNROLL
      for (int step = 0; step < 2 && last < 63; ++step) {
        symbol = shared.codes.decode(window.peek(), damaged);
        last += symbol.advance();
        if (last <= 63) {
          energy += put(column, shared.dequantiser.entries[last], symbol.value(window.peek()));
        }
        window.skip(symbol);
      }
      position += window.used_bits();
    }
    const bool overran = last > 63 && symbol.value_bits() != 0;
    return !damaged && !overran && energy <= kMaxBlockNorm * kMaxBlockNorm;
  }
};

}  // namespace pinfeed::vision::detail::gpu
