#pragma once

namespace pinfeed::video::detail {

/// From now on, simulated GPUs decode H.264, HEVC and VP9 of at least 48 x 48 pixels. FFmpeg does
/// that from the packets in the slot alone. For tests: no other program links it.
void simulate_video_hardware();

}  // namespace pinfeed::video::detail
