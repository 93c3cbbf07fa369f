#include "clips/clip_sampling.hpp"

#include <algorithm>
#include <cmath>

#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>

namespace pinfeed::video::detail {
namespace {

using pinfeed::detail::fail;
using pinfeed::detail::option;

const char* stride_option() {
  return pinfeed::detail::spelled({"stride", "stride", "--frame-stride"});
}
const char* rate_option() { return pinfeed::detail::spelled({"rate", "rate", "--frame-rate"}); }

/// The last frame whose time has come, or -1.
std::int64_t frame_on_show(const VideoIndex& index, double seconds) {
  // Matroska rounds times to milliseconds.
  constexpr double kSlackSeconds = 1e-3;
  return std::ranges::upper_bound(index.frames, seconds + kSlackSeconds, {},
                                  &VideoIndex::FrameEntry::seconds) -
         index.frames.begin() - 1;
}

}  // namespace

void check_clip_options(const ClipOptions& options) {
  constexpr int kMostFrames = 4096;
  if (options.frames < 1 || options.frames > kMostFrames)
    fail("{} is {}. Use 1 to {}.", option("frames"), options.frames, kMostFrames);
  if (options.stride < 1) fail("{} is {}. Use 1 or more.", stride_option(), options.stride);
  if (!std::isfinite(options.rate) || options.rate < 0)
    fail("{} is {}. Use a number of frames a second.", rate_option(), options.rate);
  if (options.rate > 0 && options.stride != 1)
    fail("{} and {} both space the frames. Leave one out.", stride_option(), rate_option());
  if (options.clips_per_video < 1)
    fail("{} is {}. Use 1 or more.", option("clips_per_video"), options.clips_per_video);
}

std::vector<std::uint32_t> choose_clip(const ClipOptions& options, const VideoIndex& index,
                                       std::size_t clip, Rng& rng) {
  // Which frames a clip has depends on how many there are.
  index.require_whole();
  const std::int64_t last = std::ssize(index.frames) - 1;
  const std::int64_t steps = options.frames - 1;
  const bool is_timed = options.rate > 0;
  const double last_seconds = index.frames.back().seconds;
  if (is_timed && last > 0 && last_seconds <= 0)
    fail<SampleError>("its frames have no times.\n  Use {}, and not {}.", stride_option(),
                      rate_option());

  const std::int64_t last_start = std::max<std::int64_t>(
      0, is_timed ? frame_on_show(index, last_seconds - static_cast<double>(steps) / options.rate)
                  : last - steps * options.stride);
  std::int64_t start = last_start / 2;
  if (options.sampling == Sampling::random) {
    start = static_cast<std::int64_t>(rng.below(last_start + 1));
  } else if (options.clips_per_video > 1) {
    start = last_start * static_cast<std::int64_t>(clip) / (options.clips_per_video - 1);
  }

  std::vector numbers{static_cast<std::uint32_t>(start)};
  for (std::int64_t step = 1; step <= steps; ++step) {
    numbers.push_back(static_cast<std::uint32_t>(
        is_timed ? frame_on_show(index, index.frames[start].seconds +
                                            static_cast<double>(step) / options.rate)
                 : std::min(start + step * options.stride, last)));
  }
  return numbers;
}

}  // namespace pinfeed::video::detail
