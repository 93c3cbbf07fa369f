#pragma once

#include <vector>

#include <pinfeed/rng.hpp>
#include <pinfeed/video/video_folder.hpp>

#include "index/video_index.hpp"

namespace pinfeed::video::detail {

/// Throws Error, naming the option.
void check_clip_options(const ClipOptions& options);

/// The frames of the video's clip of that number. Throws SampleError.
std::vector<std::uint32_t> choose_clip(const ClipOptions& options, const VideoIndex& index,
                                       std::size_t clip, Rng& rng);

}  // namespace pinfeed::video::detail
