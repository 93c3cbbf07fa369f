#pragma once

#include <cstdint>
#include <vector>

#include "ffmpeg/ffmpeg.hpp"

namespace pinfeed::video::detail {

/// 38 hours at 30 frames a second.
inline constexpr std::size_t kMaxPackets = std::size_t{1} << 22;

/// Which packet each frame of a video comes from. Frame i is the i-th of a decode from the start.
///
/// Most files say so by their packets' times. Where those are missing or disagree with the codec,
/// where a packet need not give one frame, or where the codec's settings change, the video is
/// decoded once to find out.
struct VideoIndex {
  struct PacketEntry {
    std::int64_t position = 0;
    std::uint32_t size_bytes = 0;
    /// Its frame's place in the order of display, hidden frames included. -1 if it has none.
    std::int32_t rank = -1;
    /// Which of `extradata` holds for it.
    std::uint32_t settings = 0;
    bool is_key = false;
    /// Whether `is_key` is only the container's word, which may be false.
    bool is_unread = false;
    bool is_hidden = false;
  };

  struct FrameEntry {
    std::uint32_t packet = 0;
    /// Of its first plane and its colours, if the index was made by decoding.
    std::uint32_t hash = 0;
    /// From the first frame. They rise.
    double seconds = 0;
  };

  /// Throws SampleError. There is at least one frame.
  static VideoIndex of(const Input& input);

  /// As torchcodec turns it, in EXIF's numbers.
  std::uint8_t orientation() const;
  /// Throws SampleError if it has lost_frames.
  void require_whole() const;
  std::size_t memory_bytes() const;

  Track track;
  /// The track's comes first.
  std::vector<std::vector<std::byte>> extradata;
  /// Of the first frame.
  FrameFormat format;
  std::vector<std::byte> sequence_header;
  /// In the order of decoding.
  std::vector<PacketEntry> packets;
  std::vector<FrameEntry> frames;
  /// The container cuts packets into pieces, so they have no position.
  bool is_scattered = false;
  bool is_by_decoding = false;
  /// Why frames after the last are lost, or null.
  const char* lost_frames = nullptr;
};

std::uint32_t hash_of(const Frame& frame);

}  // namespace pinfeed::video::detail
