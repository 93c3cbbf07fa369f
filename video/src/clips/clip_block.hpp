#pragma once

#include <string>

#include "gpu/conversion.hpp"
#include "gpu/hardware.hpp"
#include "table/image_table.hpp"

// How a clip gets from a worker to the stage, which sees each of its frames as a row with an image
// table. It travels in two blocks:
//
//   the clip     a ClipHeader, a ClipFrame for each frame, and the tables
//   its frames   the packets or the planes from which the GPU makes the pixels, if all frames
//                share one table that lacks them

namespace pinfeed::video::detail {

using vision::detail::Extent;
using vision::detail::Route;

struct ClipFields {
  explicit ClipFields(const std::string& name) : clip("_clip_" + name), frames("_frames_" + name) {}

  std::string clip;
  std::string frames;
};

struct ClipFrame {
  Extent table{};
  std::uint32_t picture = 0;
};

/// Of the table that a clip's frames share.
inline vision::detail::Source& only_source(std::span<std::byte> table) {
  return const_cast<vision::detail::Source&>(vision::detail::ImageTable::in(table).sources[0]);
}

/// 4:2:0 of a part of a frame, with each plane right behind the last.
struct PlaneLayout {
  explicit PlaneLayout(Rect wanted) : area(from_even_corner(wanted)) {}

  int chroma_width() const { return (area.width + 1) / 2; }
  int chroma_height() const { return (area.height + 1) / 2; }
  std::ptrdiff_t luma_bytes() const { return std::ptrdiff_t{area.width} * area.height; }
  std::ptrdiff_t chroma_bytes() const { return std::ptrdiff_t{chroma_width()} * chroma_height(); }
  std::ptrdiff_t size_bytes() const { return luma_bytes() + 2 * chroma_bytes(); }
  Planes in(const std::byte* memory) const {
    const auto* y = reinterpret_cast<const std::uint8_t*>(memory);
    return {y, y + luma_bytes(), y + luma_bytes() + chroma_bytes(), area.width, chroma_width()};
  }

  Rect area;
};

struct alignas(16) ClipHeader {
  enum class Form : std::uint8_t {
    /// Each picture has a table, which holds its pixels.
    tables,
    /// One PlaneLayout of `area` for each picture.
    planes,
    /// An array of PackedPacket, and then their data.
    packets,
  };

  Form form = Form::tables;
  /// For the statistics.
  Route route = Route::uncounted;
  Codec codec = Codec::other;
  FrameFormat format{};
  /// Of the table's source: its held() and its pitch().
  Rect area{};
  std::ptrdiff_t pitch = 0;
  std::uint32_t pictures = 0;
  std::uint32_t packets = 0;
  /// In this block.
  Extent frames{};

  std::size_t picture_bytes() const { return sizeof(Pixel) * pitch * area.height; }
};

}  // namespace pinfeed::video::detail
