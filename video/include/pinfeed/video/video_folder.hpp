#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <pinfeed/file_list.hpp>
#include <pinfeed/tar_index.hpp>
#include <pinfeed/vision/check.hpp>

namespace pinfeed::video {

namespace detail {
class ClipPipeline;
class Video;
}  // namespace detail

/// Where in a video its clips start.
enum class Sampling {
  random,  ///< at any frame that leaves room for the clip, anew in each epoch
  even,    ///< spread from the first such frame to the last, or in the middle for one clip
};

/// Which frames make a sample. A video that is too short gives a clip from its start, in which its
/// last frame repeats.
struct ClipOptions {
  /// At most 4,096.
  int frames = 16;
  /// From one frame of the clip to the next, in frames of the video.
  int stride = 1;
  /// In place of a stride: the clip's frames in a second. Each is the one that is on show at its
  /// time, or a millisecond later.
  double rate = 0;
  Sampling sampling = Sampling::random;
  /// The samples of each video, which are neighbours in the data set.
  int clips_per_video = 1;
};

/// Which members of a sample in a shard to read: the first that it has of each list of extensions.
struct VideoMembers {
  /// Empty takes those of video_files().
  std::string video{};
  /// As in vision::ShardMembers.
  std::string label{};
};

/// For a scan that takes MP4, MOV, Matroska, WebM, AVI, FLV, WMV, Ogg and MPEG files.
ScanOptions video_files();

/// A Dataset of clips. It has these fields:
///
/// - "video": [frames, channels, height, width], or with Layout::nhwc the channels last. The steps
///   draw once for the whole clip. A transform may name another field, and several are several
///   views of the same frames.
/// - "frame_indices": int64 [frames], as read_frames() counts them.
/// - "label": int64, if the videos have labels.
///
/// The limits are those of read_frames(). A video in a shard is read whole, and may have 1 GiB.
class VideoFolder {
 public:
  /// Reads a folder that has one subfolder for each class. Each constructor throws Error for
  /// options or a transform that cannot work, and if FFmpeg is missing.
  VideoFolder(const std::filesystem::path& root, const ClipOptions& clips,
              vision::Transform transform);
  /// A flat folder, a CSV file, a saved listing, or paths and URLs of your own: see FileList.
  VideoFolder(FileList files, const ClipOptions& clips, std::vector<vision::Transform> views);
  /// WebDataset shards.
  VideoFolder(TarIndex shards, const ClipOptions& clips, std::vector<vision::Transform> views,
              VideoMembers members = {});

  std::size_t video_count() const noexcept { return files_ ? files_->size() : shards_->size(); }
  /// One of these two is null.
  const FileList* files() const noexcept { return files_ ? &*files_ : nullptr; }
  const TarIndex* shards() const noexcept { return shards_ ? &shards_->shards() : nullptr; }
  /// Decodes every frame of every video. Returns those that fail, by the index of their first clip.
  std::vector<vision::Unreadable> check(const vision::CheckOptions& options = {}) const;

  std::size_t size() const noexcept { return video_count() * clips_.clips_per_video; }
  void prepare(const LoaderInfo& loader);
  Schema schema() const;
  std::vector<DeviceStage> device_stages() const;
  void get(std::size_t index, Sample& out) const;
  void will_need(std::size_t index) const;
  void locate(std::size_t index, ByteRanges& ranges) const;
  bool is_remote() const noexcept { return files_ ? files_->is_remote() : shards_->is_remote(); }
  std::string describe(std::size_t index) const;
  std::uint64_t fingerprint() const noexcept;
  std::uint64_t content_fingerprint(std::size_t reads) const;
  LabelNames label_names() const;

 private:
  VideoFolder(const ClipOptions& clips, std::vector<vision::Transform> views);

  std::size_t video_of(std::size_t index) const { return index / clips_.clips_per_video; }
  bool has_labels() const { return files_ ? files_->has_labels() : shards_->has_labels(); }
  std::int64_t label(std::size_t video) const;
  detail::Video open(std::size_t video) const;

  ClipOptions clips_;
  std::shared_ptr<const detail::ClipPipeline> pipeline_;
  // One of these. The shards find the members and the labels, and decode nothing.
  std::optional<FileList> files_;
  std::optional<vision::ImageShards> shards_;
};

}  // namespace pinfeed::video
