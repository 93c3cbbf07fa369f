#include "decode/png/png_rows.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <memory>
#include <new>
#include <utility>

#include "decode/png/row_loops.hpp"

namespace pinfeed::vision::detail {
namespace {

struct PngMemory {
  std::unique_ptr<libdeflate_decompressor, decltype(&libdeflate_free_decompressor)> inflater{
      nullptr, libdeflate_free_decompressor};
  Scratch<std::uint8_t> stream;
  Scratch<std::uint8_t> inflated;
  Scratch<std::uint8_t> two_rows;
  Scratch<std::uint8_t> unpacked;
};

PngMemory& png_memory() {
  thread_local PngMemory memory;
  if (!memory.inflater) memory.inflater.reset(libdeflate_alloc_decompressor());
  if (!memory.inflater) throw std::bad_alloc();
  return memory;
}

}  // namespace

std::optional<PngRows> PngRows::inflate(FileBytes file) {
  const std::optional<PngLayout> layout = read_png_layout(file);
  if (!layout) return {};
  PngMemory& memory = png_memory();
  std::uint8_t* stream = memory.stream.take(layout->stream_bytes);
  join_png_stream(file, *layout, stream);
  const std::size_t size_bytes = layout->inflated_bytes();
  std::uint8_t* inflated = memory.inflated.take(size_bytes + kRowSlackBytes);
  if (libdeflate_zlib_decompress(memory.inflater.get(), stream, layout->stream_bytes, inflated,
                                 size_bytes, nullptr) != LIBDEFLATE_SUCCESS)
    return {};
  const PngRows rows(*layout, inflated);
  for (int y = 0; y < layout->height; ++y) {
    if (rows.filter_of(y) > PngFilter::paeth) return {};
  }
  return rows;
}

void PngRows::unfilter(Rect wanted,
                       const std::function<void(int, const std::uint8_t*)>& take) const {
  if (is_empty_rect(wanted)) return;
  // A filter reads only to the left and above, and the first two kinds not even above.
  int first = wanted.y;
  while (first > 0 && filter_of(first) > PngFilter::sub) --first;
  const int unit_bytes = layout_.unit_bytes();
  const int width = wanted.x + wanted.width;
  const int count = layout_.units_of(width) * unit_bytes;
  const std::size_t pitch = count + 2 * kRowSlackBytes;
  std::uint8_t* memory = png_memory().two_rows.take(2 * pitch);
  std::fill_n(memory, 2 * pitch, 0);
  std::uint8_t* above = memory + kRowSlackBytes;
  std::uint8_t* row = above + pitch;
  std::uint8_t* unpacked =
      layout_.sample_bits < 8 ? png_memory().unpacked.take(width + kRowSlackBytes) : nullptr;
  for (int y = first; y < wanted.y + wanted.height; ++y, std::swap(row, above)) {
    unfilter_row(filter_of(y), {stored_row(y) + 1, above, row, count, unit_bytes});
    if (y < wanted.y) continue;
    if (unpacked != nullptr) unpack_row(row, layout_.sample_bits, width, unpacked);
    take(y, unpacked != nullptr ? unpacked : row);
  }
}

}  // namespace pinfeed::vision::detail
