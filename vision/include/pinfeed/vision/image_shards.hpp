#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <vector>

#include <pinfeed/tar_index.hpp>
#include <pinfeed/vision/image_pipeline.hpp>

namespace pinfeed::vision {

/// Which members of a sample to read: the first that it has of each list of extensions.
struct ShardMembers {
  /// With this default, a sample that has two images, such as "a.jpg" and "a.1.jpg", is an error.
  std::string image = "jpg;jpeg;png;webp;ppm;pgm;pbm;bmp;gif;tif;tiff";
  /// A whole number as text. Empty takes "cls", "cls2", "class" or "label" if the shards have one
  /// of them, and does without labels if not.
  std::string label{};
};

/// A Dataset of the images in WebDataset tar shards, with the fields of an ImageFolder.
class ImageShards {
 public:
  /// `pattern` is a path or URL that may hold braces, "train-{000..146}.tar", and wildcards.
  ImageShards(const std::string& pattern, ImagePipeline transform, ShardMembers members = {});
  ImageShards(TarIndex shards, ImagePipeline transform, ShardMembers members = {});

  const TarIndex& shards() const noexcept { return shards_; }
  const ImagePipeline& pipeline() const noexcept { return pipeline_; }
  const ShardMembers& members() const noexcept { return members_; }
  bool has_labels() const noexcept { return !members_.label.empty(); }
  /// Reads the sample's label. Throws SampleError.
  std::int64_t label(std::size_t index) const;

  std::size_t size() const noexcept { return shards_.size(); }
  void prepare(const LoaderInfo& loader) { pipeline_.prepare(loader); }
  Schema schema() const;
  std::vector<DeviceStage> device_stages() const { return pipeline_.device_stages(); }
  void get(std::size_t index, Sample& out) const;
  void will_need(std::size_t index) const;
  void locate(std::size_t index, ByteRanges& ranges) const;
  bool is_remote() const noexcept { return shards_.is_remote(); }
  std::string describe(std::size_t index) const { return shards_.describe(index); }
  std::uint64_t fingerprint() const noexcept { return shards_.fingerprint(); }
  std::uint64_t content_fingerprint(std::size_t reads) const {
    return shards_.content_fingerprint(reads);
  }

 private:
  bool is_cached(std::size_t index) const;

  TarIndex shards_;
  ImagePipeline pipeline_;
  ShardMembers members_;
};

}  // namespace pinfeed::vision
