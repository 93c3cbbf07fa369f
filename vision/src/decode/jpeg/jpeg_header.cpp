#include "decode/jpeg/jpeg_header.hpp"

#include <algorithm>
#include <cstring>
#include <numeric>
#include <string_view>

namespace pinfeed::vision::detail::gpu {
namespace {

using Bytes = std::span<const std::uint8_t>;

enum Marker : std::uint8_t {
  kBaselineFrame = 0xC0,
  kExtendedFrame = 0xC1,
  kProgressiveFrame = 0xC2,
  kHuffmanTables = 0xC4,
  kStartOfImage = 0xD8,
  kEndOfImage = 0xD9,
  kStartOfScan = 0xDA,
  kQuantisationTables = 0xDB,
  kRestartInterval = 0xDD,
  kApp0 = 0xE0,
  kApp2 = 0xE2,
  kApp14 = 0xEE,
  kApp15 = 0xEF,
  kComment = 0xFE,
};

// libjpeg's limits.
constexpr int kMaxSide = 65500;
constexpr int kMaxBlocksPerMcu = 10;

/// Where all components share their codes, a thread cannot tell which one it is reading, so the
/// scan is decoded piece after piece. Past this size a CPU core is faster.
constexpr std::uint32_t kMaxAmbiguousScanBytes = 16 << 10;

int two_bytes(Bytes bytes, std::size_t at) { return bytes[at] << 8 | bytes[at + 1]; }

bool begins_with(Bytes bytes, std::string_view text) {
  return bytes.size() >= text.size() && std::memcmp(bytes.data(), text.data(), text.size()) == 0;
}

/// Each step returns false to leave the file to the CPU.
class HeaderReader {
 public:
  explicit HeaderReader(Bytes file) : file_(file) {}

  bool read() {
    if (file_.size() < 4 || file_.size() > kMaxFileBytes) return false;
    if (file_[0] != 0xFF || file_[1] != kStartOfImage) return false;
    for (std::size_t at = 2; at + 4 <= file_.size() && file_[at] == 0xFF;) {
      const std::uint8_t marker = file_[at + 1];
      if (marker == 0xFF) {
        ++at;
        continue;
      }
      const std::size_t length = two_bytes(file_, at + 2);
      if (length < 2 || length > file_.size() - at - 2) return false;
      const Bytes body = file_.subspan(at + 4, length - 2);
      at += 2 + length;
      if (marker == kStartOfScan) return read_scan(body) && find_scan_end(at) && is_worthwhile();
      if (!read_segment(marker, body)) return false;
    }
    return false;
  }

  const JpegHeader& header() const { return header_; }
  bool is_progressive() const { return is_progressive_; }

 private:
  std::uint32_t offset_of(Bytes part) const {
    return static_cast<std::uint32_t>(part.data() - file_.data());
  }

  bool read_segment(std::uint8_t marker, Bytes body) {
    switch (marker) {
      case kBaselineFrame:
      case kExtendedFrame:
        return read_frame(body);
      case kProgressiveFrame:
        is_progressive_ = true;
        return false;
      case kHuffmanTables:
        return read_huffman_tables(body);
      case kQuantisationTables:
        return read_quantisation_tables(body);
      case kRestartInterval:
        if (body.size() != 2) return false;
        header_.restart_interval = two_bytes(body, 0);
        return true;
      case kComment:
        return true;
      default:
        return marker >= kApp0 && marker <= kApp15 && read_application_data(marker, body);
    }
  }

  /// Pillow refuses a file in which one of these is cut short.
  bool read_application_data(std::uint8_t marker, Bytes body) {
    if (marker == kApp0 && begins_with(body, "JFIF")) {
      is_jfif_ = true;
      return body.size() >= 14 && body[4] == 0;
    }
    if (marker == kApp14 && begins_with(body, "Adobe")) {
      if (body.size() < 12) return false;
      adobe_transform_ = body[11];
    }
    if (marker == kApp2 && begins_with(body, "ICC_PROFILE")) return body.size() >= 14;
    if (marker == kApp2 && begins_with(body, "MPF")) has_more_pictures_ = true;
    return true;
  }

  bool read_frame(Bytes body) {
    if (!frame_.empty() || body.size() < 6 || body[0] != 8) return false;
    header_.height = two_bytes(body, 1);
    header_.width = two_bytes(body, 3);
    header_.component_count = body[5];
    frame_ = body.subspan(6);
    if (std::min(header_.width, header_.height) < 1) return false;
    if (std::max(header_.width, header_.height) > kMaxSide) return false;
    if (frame_.size() != std::size_t{3} * body[5]) return false;
    if (header_.component_count == 1) {
      // A lone component has one block in an MCU, whatever its factors say.
      const int across = frame_[1] >> 4;
      const int down = frame_[1] & 15;
      return across >= 1 && across <= 4 && down >= 1 && down <= 4;
    }
    return header_.component_count == 3 && read_sampling();
  }

  bool read_sampling() {
    const JpegComponent& luma = header_.components[0];
    for (std::size_t c = 0; c < 3; ++c) {
      JpegComponent& component = header_.components[c];
      component.across = frame_[3 * c + 1] >> 4;
      component.down = frame_[3 * c + 1] & 15;
      if (component.across < 1 || component.across > std::min<int>(luma.across, 2)) return false;
      if (component.down < 1 || component.down > std::min<int>(luma.down, 2)) return false;
    }
    return frame_[4] == frame_[7] && header_.blocks_per_mcu() <= kMaxBlocksPerMcu;
  }

  bool read_huffman_tables(Bytes body) {
    while (!body.empty()) {
      if (body.size() < 17 || (body[0] & ~0x13) != 0) return false;
      const std::size_t symbols = std::accumulate(&body[1], &body[1] + 16, std::size_t{0});
      if (symbols > 256 || 17 + symbols > body.size()) return false;
      (body[0] >= 16 ? ac_ : dc_)[body[0] & 3] = body.subspan(1, 16 + symbols);
      body = body.subspan(17 + symbols);
    }
    return true;
  }

  bool read_quantisation_tables(Bytes body) {
    while (!body.empty()) {
      const std::size_t size = body[0] >= 16 ? 129 : 65;
      if ((body[0] & ~0x13) != 0 || size > body.size()) return false;
      quantisation_[body[0] & 3] = body.first(size);
      body = body.subspan(size);
    }
    return true;
  }

  /// The codes must fit their lengths, and none may be all ones.
  static bool is_prefix_code(Bytes table) {
    if (table.empty()) return false;
    int used = 0;
    for (int length = 1; length <= 16; ++length) used += table[length - 1] << (16 - length);
    return used < 1 << 16;
  }

  static bool is_dc_table(Bytes table) {
    return is_prefix_code(table) &&
           std::all_of(table.begin() + 16, table.end(), [](std::uint8_t s) { return s < 16; });
  }

  bool read_scan(Bytes body) {
    const std::size_t count = header_.component_count;
    if (count == 0 || body.size() != 4 + 2 * count || body[0] != count) return false;
    const Bytes spectrum = body.last(3);
    if (spectrum[0] != 0 || spectrum[1] != 63 || spectrum[2] != 0) return false;
    for (std::size_t c = 0; c < count; ++c) {
      const int tables = body[2 + 2 * c];
      if (body[1 + 2 * c] != frame_[3 * c] || !choose_tables(c, tables)) return false;
      if (c == 0 || !are_same_codes(tables, body[2 * c])) {
        header_.table_count = static_cast<int>(c) + 1;
      }
    }
    return count == 1 || is_ycbcr();
  }

  /// Some encoders write one pair of tables twice, under different numbers.
  bool are_same_codes(int tables, int others) const {
    return std::ranges::equal(dc_[tables >> 4], dc_[others >> 4]) &&
           std::ranges::equal(ac_[tables & 3], ac_[others & 3]);
  }

  bool choose_tables(std::size_t c, int tables) {
    const int quantisation = frame_[3 * c + 2];
    if (quantisation > 3 || quantisation_[quantisation].empty()) return false;
    if ((tables & ~0x33) != 0) return false;
    const Bytes dc = dc_[tables >> 4];
    const Bytes ac = ac_[tables & 3];
    if (!is_dc_table(dc) || !is_prefix_code(ac)) return false;
    header_.components[c].quantisation_at = offset_of(quantisation_[quantisation]);
    header_.components[c].dc_at = offset_of(dc);
    header_.components[c].ac_at = offset_of(ac);
    return true;
  }

  /// As libjpeg guesses it.
  bool is_ycbcr() const {
    const std::array<int, 3> ids{frame_[0], frame_[3], frame_[6]};
    if (ids[0] == ids[1] || ids[0] == ids[2] || ids[1] == ids[2]) return false;
    if (is_jfif_) return true;
    if (adobe_transform_) return *adobe_transform_ == 1;
    return ids != std::array<int, 3>{'R', 'G', 'B'};
  }

  /// Most files end with their scan, which is then not read here. If it turns out to hold another
  /// marker, the kernels reject it.
  bool find_scan_end(std::size_t begin) {
    constexpr std::array<std::uint8_t, 2> kEnd{0xFF, kEndOfImage};
    const Bytes rest = file_.subspan(begin);
    if (rest.size() < kEnd.size()) return false;
    std::size_t size = rest.size() - kEnd.size();
    if (has_more_pictures_ || !std::ranges::equal(rest.last(2), kEnd)) {
      const void* found = memmem(rest.data(), rest.size(), kEnd.data(), kEnd.size());
      if (found == nullptr) return false;
      size = static_cast<const std::uint8_t*>(found) - rest.data();
    }
    while (size > 0 && rest[size - 1] == 0xFF) --size;
    header_.scan_begin = static_cast<std::uint32_t>(begin);
    header_.scan_end = static_cast<std::uint32_t>(begin + size);
    return true;
  }

  bool is_worthwhile() const {
    const std::uint32_t scan_bytes = header_.scan_end - header_.scan_begin;
    // A block takes two bits or more. No memory is to be taken for pixels that cannot be there.
    if (scan_bytes * 4 < header_.block_count()) return false;
    return header_.component_count == 1 || header_.table_count > 1 ||
           header_.restart_interval != 0 || scan_bytes <= kMaxAmbiguousScanBytes;
  }

  Bytes file_;
  JpegHeader header_;
  /// Three bytes a component: its id, its sampling factors and its quantisation table.
  Bytes frame_;
  std::array<Bytes, 4> quantisation_;
  std::array<Bytes, 4> dc_;
  std::array<Bytes, 4> ac_;
  std::optional<int> adobe_transform_;
  bool is_jfif_ = false;
  bool is_progressive_ = false;
  bool has_more_pictures_ = false;
};

}  // namespace

std::optional<JpegHeader> read_covered_header(std::span<const std::byte> file) {
  HeaderReader reader({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()});
  if (!reader.read()) return std::nullopt;
  return reader.header();
}

bool is_progressive_jpeg(std::span<const std::byte> file) {
  HeaderReader reader({reinterpret_cast<const std::uint8_t*>(file.data()), file.size()});
  return !reader.read() && reader.is_progressive();
}

}  // namespace pinfeed::vision::detail::gpu
