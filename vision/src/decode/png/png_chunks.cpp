#include "decode/png/png_chunks.hpp"

#include <libdeflate.h>

#include <algorithm>
#include <array>
#include <limits>

#include <pinfeed/detail/png_checks.hpp>

#include "decode/png/libpng_reader.hpp"
#include "decode/png/png_chunk.hpp"

namespace pinfeed::vision::detail {
namespace {

/// libpng refuses an IDAT chunk that is longer than both this and, roughly, the inflated image.
constexpr std::size_t kLongChunkBytes = 8'000'000;
/// Deflate needs at least two bits for 258 bytes.
constexpr std::size_t kBestRatio = 1032;

/// Fills in the places. False if a chunk is cut short or too long.
bool walk_chunks(FileBytes file, PngLayout& layout) {
  PngChunk chunk(file);
  for (; !chunk.is("IDAT"); chunk = chunk.next()) {
    if (layout.palette_at != 0 || !chunk.is("PLTE")) continue;
    layout.palette_at = static_cast<std::uint32_t>(chunk.data_at());
    layout.palette_count = std::min<std::size_t>(chunk.data_bytes() / 3, 256);
  }
  layout.stream_at = static_cast<std::uint32_t>(chunk.data_at());
  layout.chunk_bytes = static_cast<std::uint32_t>(chunk.data_bytes());
  const std::size_t longest = std::max(kLongChunkBytes, layout.inflated_bytes());
  for (std::size_t length = layout.chunk_bytes; chunk.is("IDAT"); chunk = chunk.next()) {
    if (length != layout.chunk_bytes) layout.chunk_bytes = 0;
    length = chunk.data_bytes();
    if (length > longest || !chunk.is_whole()) return false;
    layout.stream_bytes += static_cast<std::uint32_t>(length);
    ++layout.chunk_count;
  }
  return true;
}

void copy_stream(FileBytes file, const PngLayout& layout, std::span<std::uint8_t> to) {
  for (PngChunk chunk(file, layout.stream_at - PngChunk::kHeadBytes); !to.empty();
       chunk = chunk.next()) {
    const std::size_t count = std::min(chunk.data_bytes(), to.size());
    std::copy_n(chunk.data().data(), count, to.data());
    to = to.subspan(count);
  }
}

/// zlib holds a stream to the window that its header names, and a block to 286 and 30 codes.
/// libdeflate does neither. An encoder that writes more codes does so from its first block on.
bool begins_as_zlib_demands(FileBytes file, const PngLayout& layout) {
  std::array<std::uint8_t, 4> start{};
  copy_stream(file, layout, start);
  const auto [method, flags, block, distances] = start;
  const std::size_t window_bytes = std::size_t{256} << (method >> 4);
  const bool needs_dictionary = (flags & 32) != 0;
  const bool is_dynamic = (block & 6) == 4;
  return (method & 15) == 8 && (method << 8 | flags) % 31 == 0 && !needs_dictionary &&
         window_bytes <= 32768 &&
         window_bytes >= std::min<std::size_t>(layout.inflated_bytes(), 32768) &&
         (!is_dynamic || (block >> 3 < 30 && (distances & 31) < 30));
}

/// An encoder that flushes after each short row makes more blocks than the kernels take. A flush
/// ends with an empty stored block, and the start of the stream stands for all of it.
bool flushes_often(FileBytes file, const PngLayout& layout) {
  constexpr std::string_view kEmptyBlock("\0\0\xff\xff", 4);
  constexpr std::size_t kSampleBytes = 4096;
  constexpr int kMostFlushes = 3;
  // Stored pixels often look like a flush.
  std::array<std::uint8_t, kZlibHeaderBytes + 3> start{};
  copy_stream(file, layout, start);
  const FileBytes block = FileBytes(start.data(), start.size()).from(kZlibHeaderBytes);
  if ((block.u8(0) & 6) == 0 && block.le16(1) > kSampleBytes / (kMostFlushes + 1)) return false;
  std::string_view rest = file.text().substr(layout.stream_at, kSampleBytes);
  for (int flushes = 0; flushes <= kMostFlushes; ++flushes) {
    const std::size_t at = rest.find(kEmptyBlock);
    if (at == std::string_view::npos) return false;
    rest.remove_prefix(at + kEmptyBlock.size());
  }
  return true;
}

}  // namespace

bool is_png(FileBytes file) { return file.has_text(0, "\x89PNG\r\n\x1a\n"); }

std::optional<PngLayout> read_png_layout(FileBytes file) {
  if (!is_png(file) || file.size() > std::numeric_limits<std::int32_t>::max()) return {};
  if (!file.has_text(12, "IHDR") || !libpng_accepts_header(file)) return {};
  if (const bool is_interlaced = file.u8(28) != 0; is_interlaced) return {};
  PngLayout layout{.width = static_cast<std::int32_t>(file.be32(16)),
                   .height = static_cast<std::int32_t>(file.be32(20)),
                   .colour = static_cast<PngColour>(file.u8(25)),
                   .sample_bits = static_cast<std::uint8_t>(file.u8(24))};
  if (!walk_chunks(file, layout) || layout.stream_bytes <= kZlibHeaderBytes + kAdlerBytes ||
      layout.inflated_bytes() > kBestRatio * layout.stream_bytes ||
      !begins_as_zlib_demands(file, layout))
    return {};
  return layout;
}

std::optional<PngLayout> read_layout_for_kernels(FileBytes file) {
  const std::optional<PngLayout> layout = read_png_layout(file);
  if (!layout || !layout->suits_kernels() || flushes_often(file, *layout)) return {};
  return layout;
}

bool has_sound_chunks(FileBytes file) {
  bool is_past_stream = false;
  for (PngChunk chunk(file); chunk && chunk.is_whole(); chunk = chunk.next()) {
    const FileBytes covered = chunk.name_and_data();
    if (libdeflate_crc32(0, covered.data(), covered.size()) != chunk.crc()) return false;
    if (chunk.is("IEND")) return true;
    // Some versions of libpng refuse these, where Pillow reads on.
    if (!chunk.has_valid_name() || (is_past_stream && chunk.is_critical())) return false;
    is_past_stream = is_past_stream || chunk.ends_stream();
  }
  return false;
}

std::vector<ListedPngChunk> list_png_chunks(std::string_view file) {
  std::vector<ListedPngChunk> chunks;
  for (PngChunk chunk{FileBytes(file)}; chunk && chunk.is_whole(); chunk = chunk.next()) {
    if (!chunk.is("IDAT") || chunk.ends_stream())
      chunks.push_back({chunk.name(), chunk.data_at(), chunk.data_bytes()});
    if (chunk.is("IEND")) break;
  }
  return chunks;
}

void join_png_stream(FileBytes file, const PngLayout& layout, std::uint8_t* stream) {
  copy_stream(file, layout, {stream, layout.stream_bytes});
}

}  // namespace pinfeed::vision::detail
