#pragma once

#include "offload/kernels/chunk.hpp"
#include "offload/kernels/idct.hpp"

namespace pinfeed::vision::detail::offload {

/// Turns the indexed 8 x 8 blocks into samples. A thread owns one of them, from its bits to its
/// samples, so coefficients never reach device memory. A block of threads owns a tile: a run of
/// one component's blocks, which are alike in length.
struct BlocksKernel {
  static constexpr int kThreads = 128;
  static constexpr int kBlocksPerProcessor = 6;

  struct Shared {
    AcTable codes;
    Dequantiser dequantiser;
    /// Pairs of 16-bit values. Each thread has a column, and with it a bank, of its own.
    std::array<std::array<std::uint32_t, kThreads>, 32> coefficients;
  };

  static std::uint32_t grid(const Work& work) { return work.block_tile_count; }

  PINFEED_HD static int count_tiles(const ImageJob& image, int component) {
    return divide_up(image.blocks_across(component) * image.blocks_down(component), kThreads);
  }

  template <class Team>
  PINFEED_HD static void run(Team& team, Shared& shared, const Work& work, std::uint32_t block) {
    const std::uint32_t image_index = work.at<std::uint32_t>(work.block_tile_owners_at)[block];
    const ImageJob& image = work.images[image_index];
    const ImageTables& tables = work.tables(image_index);
    if (tables.damaged != 0) return;
    int tile = static_cast<int>(block - image.block_tiles.first);
    int c = 0;
    while (tile >= count_tiles(image, c)) tile -= count_tiles(image, c++);

    team.each([&](int thread) {
      copy_together(&shared.codes, &tables.codes[smaller(c, image.header.table_count - 1)].ac,
                    sizeof(AcTable), thread, kThreads);
      copy_together(&shared.dequantiser, &tables.dequantisers[c], sizeof(Dequantiser), thread,
                    kThreads);
    });
    team.each([&](int thread) {
      const int number = tile * kThreads + thread;
      const int x = number % image.blocks_across(c);
      const int y = number / image.blocks_across(c);
      if (y < image.blocks_down(c) && !decode(shared, work, image, c, x, y, thread)) {
        set_bits(work.rejections[image.row], 1);
      }
    });
  }

 private:
  /// The place in the index of block (x, y) of component c.
  PINFEED_HD static int entry_of(const ImageJob& image, int c, int x, int y) {
    const JpegHeader& header = image.header;
    // The factors are 1 or 2, so each of these is both a shift and a mask.
    const int wide = header.components[c].across - 1;
    const int tall = header.components[c].down - 1;
    const int mcu = (y >> tall) * image.mcus.width + (x >> wide);
    const int first = c == 0 ? 0 : header.luma_blocks() + (c - 1) * header.chroma_blocks();
    return mcu * header.blocks_per_mcu() + first + ((y & tall) << wide) + (x & wide);
  }

  PINFEED_HD static bool decode(Shared& shared, const Work& work, const ImageJob& image, int c,
                                int x, int y, int thread) {
    const BlockEntry entry = work.at<BlockEntry>(image.index_at)[entry_of(image, c, x, y)];
    const auto* stream =
        work.at<std::uint32_t>(work.streams_at + std::size_t{image.chunks.first} * kStreamBytes);
    const std::size_t pitch = std::size_t{8} * image.blocks_across(c);
    std::uint8_t* samples = work.at<std::uint8_t>(image.plane_at[c]) + 8 * (y * pitch + x);

    const bool valid =
        read_coefficients(shared, BitReader(stream, entry.position), entry.dc, thread);
    BlockValues values;
    PINFEED_UNROLL
    for (int i = 0; i < 64; i += 2) {
      const std::uint32_t pair = shared.coefficients[i / 2][thread];
      values[i] = static_cast<std::int16_t>(pair);
      values[i + 1] = static_cast<std::int32_t>(pair) >> 16;
    }
    return inverse_dct(values, samples, pitch) && valid;
  }

  /// Stores a coefficient, and returns its square, or more than a block may have in all.
  PINFEED_HD static int put(Shared& shared, int zigzag, int coefficient, int thread) {
    const std::uint32_t entry = shared.dequantiser[zigzag];
    const int value = coefficient * static_cast<int>(entry >> 16);
    const std::size_t place = entry % 64;
    auto* pair = reinterpret_cast<std::byte*>(&shared.coefficients[place / 2][thread]);
    store(pair + place % 2 * 2, static_cast<std::int16_t>(value));
    const int size = smaller(value < 0 ? -value : value, kMaxBlockNorm + 1);
    return size * size;
  }

  PINFEED_HD static bool read_coefficients(Shared& shared, BitReader reader, int dc, int thread) {
    PINFEED_UNROLL
    for (int i = 0; i < 32; ++i) shared.coefficients[i][thread] = 0;
    int energy = put(shared, 0, dc, thread);
    bool damaged = false;
    for (int last = 0; last < 63;) {
      const std::uint32_t window = reader.peek();
      const Symbol symbol = shared.codes.decode(window, damaged);
      reader.skip(symbol.bits());
      last += symbol.advance();
      if (last > 63) {
        damaged = damaged || symbol.value_bits() != 0;
        break;
      }
      energy += put(shared, last, symbol.value(window), thread);
    }
    return !damaged && energy <= kMaxBlockNorm * kMaxBlockNorm;
  }
};

}  // namespace pinfeed::vision::detail::offload
