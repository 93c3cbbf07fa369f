#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>

namespace pinfeed::vision::detail::gpu {

/// Keeps every bit position within 32 bits.
inline constexpr std::size_t kMaxFileBytes = std::size_t{256} << 20;

struct JpegComponent {
  /// Its 8 x 8 blocks in an MCU, across and down: 1 or 2.
  std::uint8_t across = 1;
  std::uint8_t down = 1;
  // Where its tables lie in the file: the precision byte of one, and the counts of the others.
  std::uint32_t quantisation_at = 0;
  std::uint32_t dc_at = 0;
  std::uint32_t ac_at = 0;
};

/// A JPEG that the kernels cover. Its tables stay in the file, and have been checked.
struct JpegHeader {
  std::int32_t width = 0;
  std::int32_t height = 0;
  /// 1 for grey or 3 for YCbCr.
  std::int32_t component_count = 0;
  /// Component c uses the Huffman tables of component min(c, table_count - 1).
  std::int32_t table_count = 0;
  /// In MCUs, or 0.
  std::uint32_t restart_interval = 0;
  // The entropy-coded bytes. The last of them is not 0xFF.
  std::uint32_t scan_begin = 0;
  std::uint32_t scan_end = 0;
  std::array<JpegComponent, 3> components{};

  constexpr int mcu_width() const { return 8 * components[0].across; }
  constexpr int mcu_height() const { return 8 * components[0].down; }
  constexpr int mcus_across() const { return (width + mcu_width() - 1) / mcu_width(); }
  constexpr int mcus_down() const { return (height + mcu_height() - 1) / mcu_height(); }
  constexpr int luma_blocks() const { return components[0].across * components[0].down; }
  constexpr int chroma_blocks() const {
    return component_count == 1 ? 0 : components[1].across * components[1].down;
  }
  constexpr int blocks_per_mcu() const { return luma_blocks() + 2 * chroma_blocks(); }
  constexpr std::uint32_t block_count() const {
    return static_cast<std::uint32_t>(mcus_across() * mcus_down() * blocks_per_mcu());
  }
};

/// Nothing for a file that the kernels do not cover, or that libjpeg or Pillow might refuse.
/// They cover 8-bit Huffman coding in one scan, with sides of up to 65,500 pixels. The file needs
/// its own Huffman tables and an end marker. A colour scan of over 16 KiB whose channels all have
/// the same codes is left out, since it cannot be decoded in parallel.
std::optional<JpegHeader> read_covered_header(std::span<const std::byte> file);

bool is_progressive_jpeg(std::span<const std::byte> file);

}  // namespace pinfeed::vision::detail::gpu
