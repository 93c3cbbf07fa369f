#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include <pinfeed/file_list.hpp>
#include <pinfeed/vision/image_pipeline.hpp>

namespace pinfeed::vision {

namespace detail {
struct CocoIndex;
}

/// Where the annotations are. Give `masks`, `coco`, or both.
struct AnnotationFiles {
  /// A folder. The mask of the image A/B.jpg is A/B.png in it.
  std::filesystem::path masks{};
  /// A JSON file in COCO's format.
  std::filesystem::path coco{};
  /// These three are as in AnnotationFields.
  int mask_fill = 255;
  bool crowd = false;
  Collate collate = Collate::pad;
  /// As in Object, for every category. Without it, the keypoints' names in COCO's file tell.
  std::vector<int> flip_indices{};
  /// The annotations were made on the pixels as they are stored, whatever an EXIF tag says. Without
  /// this or exif_orientation, AnnotationFields::find_orientation applies.
  bool ignore_exif = false;
};

/// A Dataset of images with their masks, boxes and keypoints, in the fields of AnnotationFields.
/// With COCO's file, the labels are its category ids, and "image_id" is one more int64 field.
///
/// If any id of an image or category is text, all of that kind are numbered from 0 in their sorted
/// order. An object may have at most 4,096 keypoints. Images without objects are included.
class AnnotatedImages {
 public:
  /// The images that COCO's file lists, in the order of their ids, or else all below `root`.
  /// Throws Error if one has no mask.
  AnnotatedImages(const std::filesystem::path& root, const AnnotationFiles& annotations,
                  const ImagePipeline& transform);
  /// Images of your choice, for masks alone.
  AnnotatedImages(FileList files, const AnnotationFiles& annotations,
                  const ImagePipeline& transform);

  const FileList& files() const noexcept { return files_; }
  const ImagePipeline& pipeline() const noexcept { return pipeline_; }
  /// Empty without masks.
  std::string mask_path(std::size_t index) const { return masks_ ? masks_->path(index) : ""; }
  /// The name of each label, as COCO's file gives it.
  std::map<std::int64_t, std::string> categories() const;
  /// The file's own id of each "image_id" if any of them is text, and otherwise empty.
  std::vector<std::string> text_ids() const;
  /// How many of the file's objects have neither a box with an area nor a marked keypoint.
  std::size_t dropped_objects() const noexcept;
  /// Whether AnnotationFields::find_orientation applies.
  bool finds_orientation() const noexcept { return finds_orientation_; }
  /// Before the transform, and without the mask.
  Annotations objects(std::size_t index) const;

  std::size_t size() const noexcept { return files_.size(); }
  void prepare(const LoaderInfo& loader) { pipeline_.prepare(loader); }
  Schema schema() const;
  std::vector<DeviceStage> device_stages() const { return pipeline_.device_stages(); }
  void get(std::size_t index, Sample& out) const;
  void will_need(std::size_t index) const;
  std::string describe(std::size_t index) const { return files_.path(index); }
  std::uint64_t fingerprint() const noexcept { return files_.fingerprint(); }
  /// categories(), as concatenate compares them.
  LabelNames label_names() const { return categories(); }

 private:
  std::shared_ptr<const detail::CocoIndex> coco_;
  FileList files_;
  std::optional<FileList> masks_;
  bool finds_orientation_;
  ImagePipeline pipeline_;
};

}  // namespace pinfeed::vision
