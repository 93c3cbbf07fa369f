#pragma once

#include <memory>
#include <string>

#include <pinfeed/detail/input_file.hpp>

#include "index/video_index.hpp"

namespace pinfeed::video::detail {

/// Of a video that is read whole: one at a URL, or in a shard.
inline constexpr std::size_t kMaxBytesInMemory = std::size_t{1} << 30;

/// An open video with its index. Each thread remembers the indexes that it used last, up to 32 MiB,
/// and no file or frame.
class Video final : public Input {
 public:
  // They throw a SampleError that gives the cause, but not the file's name.

  /// A path or a URL.
  static Video open(const std::string& path);
  static Video in_memory(std::string bytes);

  const VideoIndex& index() const { return *index_; }
  std::uint64_t size_bytes() const override { return file_ ? file_->size_bytes() : bytes_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> destination) const override;

 private:
  Video() = default;
  void find_index(const std::string& key);

  std::unique_ptr<const storage::InputFile> file_;
  std::string bytes_;
  std::shared_ptr<const VideoIndex> index_;
};

}  // namespace pinfeed::video::detail
