#pragma once

#include "decode/codec.hpp"

namespace pinfeed::vision::detail {

/// Reads the markers before the first scan and counts the scans, without libjpeg.
ImageHeader read_jpeg_markers(FileBytes file, const DecodeOptions& options);

/// Refuses a JPEG with too many scans, and nothing else: `file` may be damaged, or no JPEG.
void check_jpeg_scans(FileBytes file);

/// Whether the entropy-coded `scan` runs to an end-of-image marker with none but restart markers
/// on the way. Nothing in such a scan can make libjpeg fail, so its end need not be decoded.
bool scan_reaches_end_marker(FileBytes scan) noexcept;

}  // namespace pinfeed::vision::detail
