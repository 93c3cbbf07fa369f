#pragma once

#include <vector>

#include "decode/runs.hpp"
#include "gpu/hardware.hpp"

namespace pinfeed::video::detail {

struct PackedClip {
  std::vector<PackedPacket> packets;
  std::vector<std::byte> data;
};

/// Whether the hardware would give FFmpeg's frames of this video, as far as its index tells.
bool suits_hardware(const VideoIndex& index, const Abilities& abilities);

/// Collects the packets that the wanted frames need. False if a worker must decode them after all,
/// which also finds what is wrong with them, if anything.
bool pack_clip(const Input& input, const VideoIndex& index, Wanted wanted, PackedClip& clip);

}  // namespace pinfeed::video::detail
