#pragma once

#include <filesystem>

namespace pinfeed::video::detail {

/// Adds a folder, such as PyAV's, that is searched before the system's. Call it before any video is
/// read.
void prefer_ffmpeg_in(const std::filesystem::path& folder);

}  // namespace pinfeed::video::detail
