#include <pinfeed/detail/messages.hpp>
#include <pinfeed/video/frames.hpp>

#include "clips/clip_pipeline.hpp"
#include "decode/named_errors.hpp"
#include "program/orientation.hpp"

namespace pinfeed::video {
namespace {

using vision::detail::on_file_named;

vision::Size upright_size(const detail::VideoIndex& index) {
  return vision::detail::Orientation::from_exif(index.orientation()).turned(index.format.size);
}

std::vector<std::uint32_t> frame_numbers(std::span<const std::int64_t> indices,
                                         const detail::VideoIndex& video) {
  const std::int64_t count = std::ssize(video.frames);
  std::vector<std::uint32_t> numbers;
  for (const std::int64_t index : indices) {
    if (index < 0 || index >= count) video.require_whole();
    if (index < -count || index >= count)
      pinfeed::detail::fail<SampleError>("there is no frame {} among its {}.", index, count);
    numbers.push_back(static_cast<std::uint32_t>(index < 0 ? index + count : index));
  }
  return numbers;
}

}  // namespace

VideoInfo read_info(const std::string& path) {
  const auto video = on_file_named(path, [&] { return detail::Video::open(path); });
  const auto [height, width] = upright_size(video.index());
  VideoInfo info{width, height};
  for (const auto& frame : video.index().frames) info.seconds.push_back(frame.seconds);
  return info;
}

Frames read_frames(const std::string& path, std::span<const std::int64_t> indices) {
  static const vision::detail::Recipe kPlain({{.dtype = DType::uint8}}, {});
  return on_file_named(path, [&] {
    const auto video = detail::Video::open(path);
    const detail::FrameChoice choice(frame_numbers(indices, video.index()));
    const vision::Size size = upright_size(video.index());
    Frames frames{size.width, size.height};
    frames.pixels.resize(indices.size() * 3 * vision::detail::pixel_count(size));
    detail::render_clip(kPlain, video, choice, Rng(),
                        {{std::as_writable_bytes(std::span(frames.pixels))}});
    return frames;
  });
}

}  // namespace pinfeed::video
