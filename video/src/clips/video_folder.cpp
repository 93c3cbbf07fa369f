#include <algorithm>
#include <bit>
#include <numeric>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/messages.hpp>
#include <pinfeed/detail/option_names.hpp>
#include <pinfeed/detail/remote.hpp>
#include <pinfeed/video/video_folder.hpp>

#include "clips/clip_pipeline.hpp"
#include "clips/clip_sampling.hpp"
#include "datasets/check_samples.hpp"
#include "decode/named_errors.hpp"

namespace pinfeed::video {
namespace {

std::string video_member(const TarIndex& shards, std::string extensions) {
  if (extensions.empty()) {
    for (const std::string& ending : video_files().extensions)
      extensions += (extensions.empty() ? "" : ";") + ending.substr(1);
  }
  for (std::size_t sample = 0; sample < shards.size(); ++sample) {
    if (shards.find(sample, extensions)) return extensions;
  }
  pinfeed::detail::fail(
      "none of the {} samples has a member for the video: looked for {} (the first sample is "
      "{}).\n  Name the member to read with {}.",
      shards.size(), extensions, shards.describe(0),
      pinfeed::detail::spelled({"VideoMembers::video", "the argument video", "--video-member"}));
}

void check_frames(const detail::Video& video) {
  std::vector<std::uint32_t> all(video.index().frames.size());
  std::iota(all.begin(), all.end(), 0);
  decode_frames(video, video.index(), all, [](std::size_t, const detail::DecodedFrame&) {});
  video.index().require_whole();
}

}  // namespace

ScanOptions video_files() {
  return {{".mp4", ".m4v", ".mov", ".3gp", ".mkv", ".webm", ".avi", ".flv", ".wmv", ".ogv", ".mpg",
           ".mpeg", ".ts", ".mts", ".m2ts"}};
}

VideoFolder::VideoFolder(const ClipOptions& clips, std::vector<vision::Transform> views)
    : clips_(clips) {
  detail::check_clip_options(clips);
  for (vision::Transform& view : views) {
    if (view.field == vision::Transform().field) view.field = "video";
  }
  pipeline_ = std::make_shared<const detail::ClipPipeline>(std::move(views), clips.frames);
  // Now, so that forked workers have it, and a loader does not blame each sample for its lack.
  detail::ffmpeg();
}

VideoFolder::VideoFolder(const std::filesystem::path& root, const ClipOptions& clips,
                         vision::Transform transform)
    : VideoFolder(FileList::scan_classes(root, video_files()), clips, {std::move(transform)}) {}

VideoFolder::VideoFolder(FileList files, const ClipOptions& clips,
                         std::vector<vision::Transform> views)
    : VideoFolder(clips, std::move(views)) {
  files_ = std::move(files);
}

VideoFolder::VideoFolder(TarIndex shards, const ClipOptions& clips,
                         std::vector<vision::Transform> views, VideoMembers members)
    : VideoFolder(clips, std::move(views)) {
  vision::ShardMembers wanted{video_member(shards, std::move(members.video)),
                              std::move(members.label)};
  shards_.emplace(
      std::move(shards),
      vision::ImagePipeline(vision::Transform(), {.max_file_bytes = detail::kMaxBytesInMemory}),
      std::move(wanted));
}

void VideoFolder::prepare(const LoaderInfo& loader) {
  if (loader.is_subset && clips_.clips_per_video > 1) {
    pinfeed::detail::fail(
        "with {} above 1, one video's clips would lie on both sides of this subset or split.\n  "
        "Give each part a list of its own.",
        pinfeed::detail::option("clips_per_video"));
  }
  auto pipeline = std::make_shared<detail::ClipPipeline>(*pipeline_);
  pipeline->prepare(loader);
  pipeline_ = std::move(pipeline);
}

Schema VideoFolder::schema() const {
  Schema schema = pipeline_->schema();
  schema.push_back({"frame_indices", DType::int64, {clips_.frames}});
  if (has_labels()) schema.push_back({"label", DType::int64, {}});
  return schema;
}

std::vector<DeviceStage> VideoFolder::device_stages() const { return pipeline_->device_stages(); }

std::int64_t VideoFolder::label(std::size_t video) const {
  return files_ ? files_->label(video) : shards_->label(video);
}

detail::Video VideoFolder::open(std::size_t video) const {
  if (files_) {
    return is_remote() && storage::is_url(files_->path(video))
               ? detail::Video::in_memory(files_->read(video, detail::kMaxBytesInMemory))
               : detail::Video::open(files_->path(video));
  }
  const TarMember member = shards()->at(video, shards_->members().image);
  storage::check_file_size(member.size_bytes, detail::kMaxBytesInMemory);
  std::string bytes(member.size_bytes, '\0');
  shards()->read(member, std::as_writable_bytes(std::span(bytes)));
  return detail::Video::in_memory(std::move(bytes));
}

void VideoFolder::get(std::size_t index, Sample& out) const {
  out.begin(Phase::read);
  if (has_labels()) out.field<std::int64_t>("label")[0] = label(video_of(index));
  try {
    const detail::Video video = open(video_of(index));
    const std::vector<std::uint32_t> numbers =
        detail::choose_clip(clips_, video.index(), index % clips_.clips_per_video, out.rng());
    std::ranges::copy(numbers, out.field<std::int64_t>("frame_indices").begin());
    pipeline_->load(video, detail::FrameChoice(numbers), out);
  } catch (const SampleError& error) {
    vision::detail::throw_with_name(error, describe(index));
  }
}

std::vector<vision::Unreadable> VideoFolder::check(const vision::CheckOptions& options) const {
  std::vector<vision::Unreadable> unreadable =
      vision::detail::check_samples(video_count(), options, [this] {
        return [this](std::size_t video) {
          if (has_labels()) label(video);
          check_frames(open(video));
        };
      });
  for (vision::Unreadable& video : unreadable)
    video.name = describe(video.index *= clips_.clips_per_video);
  return unreadable;
}

void VideoFolder::will_need(std::size_t index) const {
  // All of a short video. Of a long one, which part a clip needs is not known yet.
  constexpr std::size_t kMostBytes = std::size_t{4} << 20;
  files_ ? storage::read_ahead(files_->path(video_of(index)), 0, kMostBytes)
         : shards_->will_need(video_of(index));
}

void VideoFolder::locate(std::size_t index, ByteRanges& ranges) const {
  files_ ? files_->locate(video_of(index), detail::kMaxBytesInMemory, ranges)
         : shards_->locate(video_of(index), ranges);
}

std::string VideoFolder::describe(std::size_t index) const {
  return files_ ? storage::public_path(files_->path(video_of(index)))
                : shards_->describe(video_of(index));
}

std::uint64_t VideoFolder::fingerprint() const noexcept {
  return pinfeed::detail::Fingerprint()
      .add(files_ ? files_->fingerprint() : shards_->fingerprint())
      .add(clips_.frames)
      .add(clips_.stride)
      .add(std::bit_cast<std::uint64_t>(clips_.rate))
      .add(static_cast<std::uint64_t>(clips_.sampling))
      .value();
}

std::uint64_t VideoFolder::content_fingerprint(std::size_t reads) const {
  return files_ ? 0 : shards_->content_fingerprint(reads);
}

LabelNames VideoFolder::label_names() const {
  LabelNames names;
  if (!files_) return names;
  for (const std::string& name : files_->classes()) names.emplace(std::ssize(names), name);
  return names;
}

}  // namespace pinfeed::video
