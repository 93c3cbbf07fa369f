#include <array>
#include <utility>

#include "decode/codec.hpp"
#include "decode/png/libpng_reader.hpp"
#include "decode/png/png_chunk.hpp"
#include "decode/png/png_orientation.hpp"
#include "decode/png/png_rows.hpp"
#include "decode/png/row_loops.hpp"

namespace pinfeed::vision::detail {
namespace {

ImageHeader read_png_header(FileBytes file, const DecodeOptions& options) {
  const unsigned width = file.be32(16);
  const unsigned height = file.be32(20);
  if (!file.has_text(12, "IHDR")) refuse_damaged("PNG", "it does not begin with an IHDR chunk");
  ImageHeader header{.size = checked_size(width, height, options)};
  if (file.u8(24) == 16 && static_cast<PngColour>(file.u8(25)) == PngColour::grey)
    check_deep_grey("PNG", options);

  for (PngChunk chunk(file); chunk && !chunk.is("IDAT") && !chunk.is("IEND");
       chunk = chunk.next()) {
    if (chunk.is_whole()) check_header_bytes(chunk.end(), options);
  }
  if (options.exif_orientation) header.orientation = read_png_orientation(file, options);
  return header;
}

Picture decode_png(FileBytes file, const ImageHeader& header, Rect wanted, Scratch<Pixel>& memory) {
  const std::optional<PngRows> rows = PngRows::inflate(file);
  if (!rows) return decode_with_libpng(file, header.size, memory);
  const PngLayout& layout = rows->layout();
  const Picture picture{memory.take(pixel_count(size_of_rect(wanted)) + kRowSlackBytes),
                        wanted.width, wanted, header.size};
  std::array<Pixel, 256> colours{};
  for (unsigned i = 0; !layout.has_rgb() && i < colours.size(); ++i)
    colours[i] = layout.pixel_of(i, file.data());
  rows->unfilter(wanted, [&](int y, const std::uint8_t* row) {
    const std::span pixels(picture.at(wanted.x, y), wanted.width);
    const int step = layout.unit_bytes();
    row += std::ptrdiff_t{wanted.x} * step;
    if (layout.has_rgb()) return copy_rgb_row(row, step, layout.sample_bytes(), pixels);
    for (Pixel& pixel : pixels) pixel = colours[*std::exchange(row, row + step)];
  });
  return picture;
}

}  // namespace

const Codec kPngCodec{is_png, read_png_header, decode_png};

}  // namespace pinfeed::vision::detail
