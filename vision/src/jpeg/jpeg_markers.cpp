#include "jpeg/jpeg_markers.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <optional>

namespace pinfeed::vision::detail {
namespace {

enum JpegMarkerCode : unsigned {
  kFirstFrameMarker = 0xc0,
  kHuffmanTablesMarker = 0xc4,
  kExtensionMarker = 0xc8,
  kConditioningMarker = 0xcc,
  kLastFrameMarker = 0xcf,
  kFirstRestartMarker = 0xd0,
  kLastRestartMarker = 0xd7,
  kEndOfImageMarker = 0xd9,
  kStartOfScanMarker = 0xda,
  kJfifMarker = 0xe0,
  kExifMarker = 0xe1,
  kAdobeMarker = 0xee,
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
  std::optional<std::uint8_t> orientation;
  for (std::size_t at = 2;;) {
    const unsigned marker = next_header_marker(file, at, options);
    if (marker >= kFirstRestartMarker && marker <= kEndOfImageMarker) continue;
    const FileBytes segment = file.part(at + 2, std::max(file.be16(at), 2U) - 2);
    at += 2 + segment.size();

    if (marker == kStartOfScanMarker) {
      check_header_bytes(at, options);
      if (!size) refuse_damaged("JPEG", "it has no frame header");
      return {.size = *size, .orientation = orientation.value_or(1)};
    }
    if (starts_frame(marker)) {
      size = read_frame_size(marker, segment, options);
    } else if (marker == kExifMarker && options.exif_orientation && !orientation) {
      if (segment.has_text(0, {"Exif\0\0", 6})) orientation = exif_orientation_in(segment);
    } else if (segment.size() < 7 && ((marker == kJfifMarker && segment.has_text(0, "JFIF")) ||
                                      (marker == kAdobeMarker && segment.has_text(0, "Adobe")))) {
      // libjpeg would go on, but Pillow does not.
      refuse_damaged("JPEG", "its JFIF or Adobe segment is too short");
    }
  }
}

bool scan_reaches_end_marker(FileBytes scan) noexcept {
  const std::uint8_t* const end = scan.data() + scan.size();
  for (const std::uint8_t* at = scan.data(); end - at >= 2; ++at) {
    at = static_cast<const std::uint8_t*>(
        std::memchr(at, 0xff, static_cast<std::size_t>(end - at - 1)));
    if (at == nullptr) return false;
    const unsigned marker = at[1];
    const bool restarts = marker >= kFirstRestartMarker && marker <= kLastRestartMarker;
    if (marker != 0 && marker != 0xff && !restarts) return marker == kEndOfImageMarker;
  }
  return false;
}

}  // namespace pinfeed::vision::detail
