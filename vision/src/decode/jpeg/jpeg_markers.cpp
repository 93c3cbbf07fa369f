#include "decode/jpeg/jpeg_markers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>
#include <string>

#include <pinfeed/error.hpp>

#include "decode/jpeg/scan_marker.hpp"
#include "decode/orientation_tags.hpp"

namespace pinfeed::vision::detail {
namespace {

enum JpegMarkerCode : unsigned {
  kFirstFrameMarker = 0xc0,
  kHuffmanTablesMarker = 0xc4,
  kExtensionMarker = 0xc8,
  kConditioningMarker = 0xcc,
  kLastFrameMarker = 0xcf,
  kFirstRestartMarker = 0xd0,
  kEndOfImageMarker = 0xd9,
  kStartOfScanMarker = 0xda,
  kJfifMarker = 0xe0,
  kExifMarker = 0xe1,
  kAdobeMarker = 0xee,
};

/// Each scan is a pass over the whole image, and needs only a few bytes. Encoders write 6 to 18.
/// The most is one for each coefficient of four channels. Past 24 megapixels it falls, so that the
/// work stays the same.
std::size_t most_jpeg_scans(std::size_t pixels) {
  constexpr std::size_t kMost = 256;
  constexpr std::size_t kLeast = 32;
  return std::clamp(kMost * 24'000'000 / std::max<std::size_t>(pixels, 1), kLeast, kMost);
}

/// Pillow joins all EXIF segments, and keeps the last XMP segment.
class JpegMetadata {
 public:
  void add(FileBytes segment) {
    using std::string_view_literals::operator""sv;
    constexpr auto kExif = "Exif\0\0"sv;
    if (segment.has_text(0, kExif)) exif_ += segment.from(kExif.size()).text();
    if (segment.has_text(0, "http://ns.adobe.com/xap/1.0/\0"sv)) xmp_ = segment;
  }
  std::uint8_t orientation() const { return orientation_in(FileBytes(exif_), xmp_); }

 private:
  std::string exif_;
  FileBytes xmp_;
};

bool starts_frame(unsigned marker) {
  return marker >= kFirstFrameMarker && marker <= kLastFrameMarker &&
         marker != kHuffmanTablesMarker && marker != kExtensionMarker &&
         marker != kConditioningMarker;
}

Size read_frame_size(unsigned marker, FileBytes frame, const DecodeOptions& options) {
  if (frame.size() < 6) refuse_damaged("JPEG", "its frame header is too short");
  if ((marker & 3) == 3) refuse_unsupported("JPEG", "lossless coding");
  if ((marker & 4) != 0) refuse_unsupported("JPEG", "hierarchical coding");
  if (frame.u8(0) != 8) refuse_unsupported("JPEG", fmt::format("{}-bit samples", frame.u8(0)));
  if (frame.be16(1) == 0) refuse_unsupported("JPEG", "a height given after the pixels (DNL)");
  if (const unsigned count = frame.u8(5); count != 1 && count != 3 && count != 4) {
    refuse_unsupported("JPEG", fmt::format("{} channels", count));
  }
  return checked_size(frame.be16(3), frame.be16(1), options);
}

/// Moves `at` past the next marker. Stray bytes before it are only a warning to libjpeg.
unsigned next_header_marker(FileBytes file, std::size_t& at, const DecodeOptions& options) {
  for (;; ++at) {
    if (at > options.max_header_bytes) check_header_bytes(at, options);
    if (file.u8(at) != 0xff) continue;
    const unsigned marker = file.u8(at + 1);
    if (marker == 0 || marker == 0xff) continue;
    if (marker < kFirstFrameMarker) {
      refuse_damaged("JPEG", fmt::format("byte {} starts the unknown marker 0x{:02x}", at, marker));
    }
    at += 2;
    return marker;
  }
}

}  // namespace

ImageHeader read_jpeg_markers(FileBytes file, const DecodeOptions& options) {
  std::optional<Size> size;
  unsigned channels = 0;
  bool is_progressive = false;
  JpegMetadata metadata;
  for (std::size_t at = 2;;) {
    const unsigned marker = next_header_marker(file, at, options);
    if (marker >= kFirstRestartMarker && marker <= kEndOfImageMarker) continue;
    const FileBytes segment = file.part(at + 2, std::max(file.be16(at), 2U) - 2);
    at += 2 + segment.size();

    if (marker == kStartOfScanMarker) {
      check_header_bytes(at, options);
      if (!size) refuse_damaged("JPEG", "it has no frame header");
      // In any other file libjpeg reads one scan only.
      if (is_progressive || segment.size() == 0 || segment.u8(0) < channels) check_jpeg_scans(file);
      return {.size = *size, .orientation = metadata.orientation()};
    }
    if (starts_frame(marker)) {
      size = read_frame_size(marker, segment, options);
      channels = segment.u8(5);
      is_progressive = (marker & 3) == 2;
    } else if (marker == kExifMarker && options.exif_orientation) {
      metadata.add(segment);
    } else if (segment.size() < 7 && ((marker == kJfifMarker && segment.has_text(0, "JFIF")) ||
                                      (marker == kAdobeMarker && segment.has_text(0, "Adobe")))) {
      // libjpeg would go on, but Pillow does not.
      refuse_damaged("JPEG", "its JFIF or Adobe segment is too short");
    }
  }
}

void check_jpeg_scans(FileBytes file) {
  if (!file.has_text(0, "\xff\xd8\xff")) return;
  std::size_t scans = 0;
  std::size_t pixels = 0;
  // No marker is at npos, which the file does not hold.
  for (std::size_t at = 2; file.holds(at = file.text().find('\xff', at), 4);) {
    const unsigned marker = file.u8(++at);
    // An end before any scan is that of a stream of tables.
    if (marker == kEndOfImageMarker && scans > 0) return;
    const bool has_length = marker >= kFirstFrameMarker && marker != 0xff &&
                            (marker < kFirstRestartMarker || marker > kEndOfImageMarker);
    if (starts_frame(marker) && file.holds(at, 8)) {
      pixels = std::max(pixels, std::size_t{file.be16(at + 4)} * file.be16(at + 6));
    }
    if (has_length) at += 1 + file.be16(at + 1);
    if (marker != kStartOfScanMarker || ++scans <= most_jpeg_scans(pixels)) continue;
    throw SampleError(fmt::format(
        "the JPEG file has more than {} scans, which is the limit at its size.\n  If it is a real "
        "picture, save it again as a baseline JPEG.",
        most_jpeg_scans(pixels)));
  }
}

bool scan_reaches_end_marker(FileBytes scan) noexcept {
  const std::size_t at = find_scan_marker(scan.data(), scan.size());
  return at < scan.size() && scan.data()[at + 1] == kEndOfImageMarker;
}

}  // namespace pinfeed::vision::detail
