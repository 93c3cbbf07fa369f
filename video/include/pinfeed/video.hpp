#pragma once

// Clips and frames of videos. Link pinfeed::video.

#include <pinfeed/video/frames.hpp>
#include <pinfeed/video/video_folder.hpp>
