#include <nanobind/ndarray.h>
#include <nanobind/stl/filesystem.h>
#include <nanobind/stl/tuple.h>

#include <pinfeed/detail/ffmpeg_search.hpp>
#include <pinfeed/video.hpp>

#include "bindings.hpp"
#include "images.hpp"

namespace pinfeed::python {
namespace {

using Views = std::vector<vision::Transform>;

void make_clip_options(video::ClipOptions* self, int frames, int stride, double rate,
                       const std::string& sampling, int clips_per_video) {
  new (self) video::ClipOptions{frames, stride, rate,
                                choose<video::Sampling>("sampling", sampling, {"random", "even"}),
                                clips_per_video};
}

/// As Images, whose Python class remembers the call that made it.
Images as_clips(const video::VideoFolder& videos) {
  return {videos, []() -> std::vector<vision::Size> {
            throw Error("image_sizes() takes images. For a video, use pinfeed.video.read_info().");
          }};
}

auto frames_as_array(const std::filesystem::path& path, const std::vector<std::int64_t>& indices) {
  auto frames = std::make_unique<video::Frames>();
  {
    const ReleasedGil released;
    *frames = video::read_frames(path, indices);
  }
  const nb::capsule owner(frames.get(),
                          [](void* held) noexcept { delete static_cast<video::Frames*>(held); });
  video::Frames& owned = *frames.release();
  return nb::ndarray<nb::numpy, std::uint8_t>(
      owned.pixels.data(),
      {indices.size(), 3, static_cast<std::size_t>(owned.height),
       static_cast<std::size_t>(owned.width)},
      owner);
}

}  // namespace

void bind_video(nb::module_& module) {
  module.def("prefer_ffmpeg_in", &video::detail::prefer_ffmpeg_in);
  module.def("video_extensions", [] { return video::video_files().extensions; });
  module.def("read_frames", &frames_as_array);
  module.def(
      "read_video_info",
      [](const std::filesystem::path& path) {
        video::VideoInfo info = video::read_info(path);
        return std::tuple(info.width, info.height, std::move(info.seconds));
      },
      WithoutGil());
  nb::class_<video::ClipOptions>(module, "ClipOptions").def("__init__", &make_clip_options);
  module.def(
      "video_folder",
      [](const FileList& files, const video::ClipOptions& clips, const Views& views) {
        return as_clips({files, clips, views});
      },
      WithoutGil());
  module.def(
      "video_shards",
      [](const std::vector<std::filesystem::path>& patterns, const video::ClipOptions& clips,
         const Views& views, const std::string& member, const std::string& label) {
        return as_clips({open_shards(patterns, {}), clips, views, {member, label}});
      },
      WithoutGil());
}

}  // namespace pinfeed::python
