#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include "decode/decoder.hpp"
#include "program/packing.hpp"
#include "program/picture.hpp"
#include "program/program.hpp"

// How any image gets from a worker into a batch, whoever made it:
//
//   sources      encoded files, or decoded pixels
//   programs     operations on a source, or on other programs' results
//   placements   which part of a result goes where in which tensor, and as what elements
//
// A table is plain data, so the GPU reads the very bytes that the worker wrote. It travels in two
// blocks: the files, and the table with the pixels that the worker decoded.

namespace pinfeed::vision::detail {

struct Source {
  /// What the GPU reads.
  enum class Form : std::uint8_t { unused, file, pixels };

  Form form = Form::unused;
  /// A PNG of class numbers. It is not counted, and its file lies in the table's data.
  bool is_mask = false;
  Decoder decoder{};
  /// As stored.
  Size size{};
  /// What its programs read.
  Rect area{};
  /// In the files.
  Extent file{};
  /// In the table's data. They are held(), in rows of a multiple of 4.
  Extent pixels{};
  /// For messages, in the table's data.
  Extent name{};

  /// The area, from a column at which kernels can read four pixels at once.
  Rect held() const { return {area.x & ~3, area.y, area.x % 4 + area.width, area.height}; }
  std::size_t pixel_bytes() const { return sizeof(Pixel) * pitch() * area.height; }
  std::ptrdiff_t pitch() const { return std::ptrdiff_t{divide_up(held().width, 4)} * 4; }
  /// Over the memory of its pixels.
  Picture picture(const std::byte* memory) const;
  /// `decoded` holds the area.
  void copy_pixels(const Picture& decoded, std::byte* memory) const;
};

struct ProgramEntry {
  Size size;
  Input input;
  /// Another program, which any of its operations may read.
  Input other;
  Extent operations;
  Extent tables;
};

/// A view of a table.
struct ImageTable {
  /// Comes first in the bytes. The extents count from there.
  struct alignas(16) Header {
    Extent sources;
    Extent programs;
    Extent placements;
    Extent tensor_sizes;
    Extent data;
  };

  /// `bytes` is aligned to 16.
  static ImageTable in(std::span<const std::byte> bytes);

  Program program(std::int32_t number) const;
  std::string_view name_of(const Source& source) const;
  bool has_files() const;

  std::span<const Source> sources;
  std::span<const ProgramEntry> programs;
  /// In an order in which they may be written one after the other.
  std::span<const Placement> placements;
  /// In bytes.
  std::span<const std::uint64_t> tensor_sizes;
  std::span<const std::byte> data;
};

}  // namespace pinfeed::vision::detail
