#pragma once

#include "decode/png/png_layout.hpp"
#include "program/geometry.hpp"
#include "program/grid.hpp"
#include "program/pixel.hpp"

// What the host tells the PNG kernels, and what they leave for each other. A place in a stream
// counts bits, unless its name says otherwise.

namespace pinfeed::vision::detail::gpu::png {

inline constexpr std::uint32_t kNowhere = ~0U;

/// A stream is searched in regions, and each gives at most one place from which to decode. zlib's
/// blocks are two to ten times as long.
inline constexpr std::uint32_t kRegionBytes = 4096;
inline constexpr std::uint32_t kRegionBits = 8 * kRegionBytes;
/// The search kernel takes this many together, so that one warp tries all their headers. A file's
/// count of regions is a multiple.
inline constexpr std::uint32_t kRegionsPerSearch = 4;
/// A block's header that begins in a region ends within this much of the next.
inline constexpr std::uint32_t kOverlapBytes = 320;

/// A *segment* is the deflate blocks from one region's start up to another's.
struct Region {
  /// The first place that looks like the header of a block, or kNowhere.
  std::uint32_t start;
  /// Of its segment: kNowhere if that is not valid.
  std::uint32_t end;
  std::uint32_t ends_stream = 0;
  std::uint32_t inflated_bytes = 0;
  /// In the inflated bytes. kNowhere if the start was no header after all.
  std::uint32_t offset;
};

inline constexpr int kLiteralCodes = 288;
inline constexpr int kDistanceCodes = 32;
/// Those of the literals and lengths, and then those of the distances.
struct alignas(16) CodeLengths : std::array<std::uint8_t, kLiteralCodes + kDistanceCodes> {};

/// As much of one deflate block as a block of threads decodes at once, a *piece* for each thread.
struct Window {
  static constexpr int kPieces = 256;
  /// Two windows hold one of zlib's longest blocks, and five blocks of threads fit a processor.
  static constexpr std::uint32_t kMaxPieceWords = 25;
  static constexpr std::uint32_t kMaxBits = 32 * kMaxPieceWords * kPieces;

  struct Piece {
    /// Of its first byte, from the window's.
    std::uint32_t offset : 26;
    /// How far its first code lies behind its first bit.
    std::uint32_t lag : 6;
  };

  struct Summary {
    std::uint32_t region;
    /// From the segment's first byte.
    std::uint32_t offset;
    std::uint32_t inflated_bytes;
    std::uint32_t begin;
    std::uint32_t end;
    /// 0 for a stored block.
    std::uint32_t piece_bits;
  };

  Summary summary;
  CodeLengths lengths;
  std::array<Piece, kPieces> pieces;
};

/// An inflated byte, or kLink plus the distance back to a byte that equals it.
using Symbol = std::uint16_t;
inline constexpr std::uint32_t kLink = 256;
inline constexpr std::uint32_t kMaxSymbol = 0xffff;

/// The unfilter kernel takes a *band* of this many rows together: a warp for each scheduler.
inline constexpr int kBandRows = 128;

struct FileState {
  /// It may pass the capacity.
  std::uint32_t window_count;
  /// Whether the segments join up to a stream of the image's size.
  std::uint32_t is_whole;
  std::uint32_t copies_from_outside;
  std::uint32_t stored_adler;
  std::uint32_t symbol_tiles_taken;
  std::uint32_t bands_taken;
  // The two sums of the Adler-32, without their first terms or their modulus.
  std::uint64_t sum;
  std::uint64_t weighted_sum;

  PINFEED_HD bool has_symbols() const { return is_whole != 0 && copies_from_outside == 0; }
};

}  // namespace pinfeed::vision::detail::gpu::png

namespace pinfeed::vision::detail::gpu {

/// One PNG to decode.
struct PngWork {
  const std::uint8_t* file = nullptr;
  PngLayout layout;
  /// Set if the kernels reject it.
  std::uint32_t* rejection = nullptr;
  /// What its programs read. The picture reaches from the image's first pixel to this one's last.
  Rect area{};
  std::uint32_t window_capacity = 0;
  GridRange regions{};
  GridRange symbol_tiles{};
  GridRange quad_tiles{};
  GridRange bands{};

  std::size_t state_at = 0;
  std::size_t symbols_at = 0;
  /// For each band, the unfiltered quads of its last row. They are zero until they are made.
  std::size_t carried_at = 0;
  std::size_t picture_at = 0;
  // These four are done with before the picture is written, and share its memory.
  /// For each IDAT chunk, the bytes of the stream before it.
  std::size_t chunk_starts_at = 0;
  /// Zeros follow it, up to kOverlapBytes past its last region.
  std::size_t stream_at = 0;
  std::size_t regions_at = 0;
  std::size_t windows_at = 0;

  PINFEED_HD std::uint32_t stream_bits() const { return 8 * layout.stream_bytes; }
  PINFEED_HD std::uint32_t inflated_bytes() const {
    return static_cast<std::uint32_t>(layout.inflated_bytes());
  }
  PINFEED_HD int rows() const { return area.y + area.height; }
  /// A *quad* is four units of a row, or four pixels.
  PINFEED_HD int unit_quads() const { return divide_up(layout.units_of(area.x + area.width), 4); }
  PINFEED_HD int pixel_quads() const { return divide_up(area.x + area.width, 4); }
};

struct PngArgs : ScratchArgs {
  const PngWork* images = nullptr;

  std::uint32_t image_count = 0;
  std::uint32_t region_count = 0;
  std::uint32_t symbol_tile_count = 0;
  std::uint32_t quad_tile_count = 0;
  std::uint32_t band_count = 0;
  /// See turn_stride().
  std::uint32_t symbol_tile_stride = 1;

  // For each block of a grid, the number of its image.
  std::size_t region_owners_at = 0;
  std::size_t symbol_tile_owners_at = 0;
  std::size_t quad_tile_owners_at = 0;
  std::size_t band_owners_at = 0;

  PINFEED_HD const PngWork& owner(std::size_t owners_at, std::uint32_t block) const {
    return images[at<std::uint32_t>(owners_at)[block]];
  }
  PINFEED_HD png::FileState& state(const PngWork& image) const {
    return *at<png::FileState>(image.state_at);
  }
};

}  // namespace pinfeed::vision::detail::gpu
