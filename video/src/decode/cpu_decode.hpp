#pragma once

#include <functional>

#include "decode/runs.hpp"
#include "program/picture.hpp"

namespace pinfeed::video::detail {

using vision::detail::Picture;
using vision::detail::Scratch;

/// A frame in its decoder's memory.
struct DecodedFrame {
  const Frame& frame;
  Decoder& decoder;

  /// Holds at least `area`, with PyAV's bytes.
  Picture to_rgb(Rect area, Scratch<Pixel>& memory) const;
};

using TakeFrame = std::function<void(std::size_t picture, const DecodedFrame&)>;

/// Decodes the wanted frames on this thread. `take` may get a picture again, and then the later one
/// counts. Throws a SampleError that names the frame.
void decode_frames(const Input& input, const VideoIndex& index, Wanted wanted,
                   const TakeFrame& take);

/// Throws SampleError unless the frame has the size of the video's first.
void check_size(const VideoIndex& index, std::size_t number, const Frame& frame);

}  // namespace pinfeed::video::detail
