#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace pinfeed::video {

/// What a video holds. The size is that after its rotation.
struct VideoInfo {
  int width = 0;
  int height = 0;
  /// When each frame is first shown, counted from the first. Its size is the number of frames.
  std::vector<double> seconds{};
};

/// Decoded frames, with 8 bits for each channel.
struct Frames {
  int width = 0;
  int height = 0;
  /// Frame, channel (red, green, blue), row and column, without gaps.
  std::vector<std::uint8_t> pixels{};
};

// Each of these takes a path or a URL. It throws SampleError with the path and the cause, and Error
// if FFmpeg is missing. A video may have 4,194,304 frames of up to 8,192 x 8,192 pixels in area.
// One at a URL is read whole, and may have 1 GiB. Of several video streams, the default one counts,
// or else the largest.

/// Counts the frames themselves, and not what the header claims.
VideoInfo read_info(const std::string& path);

/// Frame i is the i-th that a decode from the start gives, with the bytes of PyAV's "rgb24", and
/// turned upright as torchcodec does. The indices may repeat and have any order. Negative ones
/// count from the end.
Frames read_frames(const std::string& path, std::span<const std::int64_t> indices);

}  // namespace pinfeed::video
