#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include <pinfeed/rng.hpp>

#include "decode/png/png_layout.hpp"

namespace pinfeed::test {

using vision::detail::PngColour;

struct PngSpec {
  enum class Content { photo, noise, patches };

  int width = 64;
  int height = 48;
  PngColour colour = PngColour::rgb;
  int bits = 8;
  Content content = Content::photo;
  /// -1 draws one for each row.
  int filter = -1;
  // As zlib counts. A low memory level makes short blocks.
  int level = 6;
  int strategy = 0;
  int memory_level = 8;
  /// zlib's flush after each row.
  int flush = 0;
  /// 0 draws a length for each IDAT chunk, of which some are empty.
  std::size_t chunk_bytes = 8192;
  std::uint64_t seed = 1;
};

/// Any kind, with sides of up to `longest`.
PngSpec draw_png_spec(Rng& rng, int longest);

struct MadePng {
  PngSpec spec;
  /// The signature, and the chunks before the first IDAT.
  std::string head;
  /// Filtered.
  std::string rows;
  std::string stream;
  /// RGB.
  std::vector<std::uint8_t> pixels;
  /// The first of each pixel.
  std::vector<int> samples;

  /// With the head and the stream as they are now.
  std::string file() const;
  /// Makes the stream anew from the rows.
  void compress();
};

MadePng make_png(const PngSpec& spec);

/// A file with one fault, in its chunks, its stream or its rows. Some of those do no harm.
std::string damaged_png(MadePng png, Rng& rng);

/// RGB, or nothing if libpng refuses the file.
std::optional<std::vector<std::uint8_t>> libpng_pixels(const std::string& file);

}  // namespace pinfeed::test
