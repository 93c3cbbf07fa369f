#pragma once

#include <string>
#include <vector>

#include <pinfeed/sample.hpp>
#include <pinfeed/vision/annotations.hpp>

#include "datasets/recipe.hpp"

namespace pinfeed::vision::detail {

inline constexpr int kMostKeypoints = 4096;

/// Throws SampleError unless the annotations are those of an image of this size.
void check_annotations_fit(const Annotations& given, Size image);

/// Throws Error unless `indices` is empty or has each of its own positions once.
void check_flip_indices(std::span<const int> indices);

/// For AnnotationFields::find_orientation: `header`, without its orientation if the annotations
/// were made on the pixels as stored. Throws SampleError if their size does not tell.
ImageHeader header_as_annotated(ImageHeader header, const Annotations& given);

/// Writes each view's mask, boxes and points, from the moves that its image was drawn with.
class AnnotationWriter {
 public:
  /// Throws Error if the fields make no sense, or cannot follow the recipe.
  AnnotationWriter(const Recipe& recipe, const AnnotationFields& fields);

  /// Whether its masks are files, which prepare() may leave to the GPU.
  bool has_mask_files = false;
  /// Whether the image stage makes every mask's field, so that Annotations::mask_file may be used.
  bool stages_masks = false;

  bool finds_orientation() const noexcept { return fields_.find_orientation; }
  std::uint8_t mask_fill() const noexcept { return static_cast<std::uint8_t>(fields_.mask_fill); }
  void add_fields(Schema& schema) const;
  /// Appends the masks that the image stage makes.
  void add_outputs(std::vector<ViewFormat>& outputs) const;
  /// Those masks go into the run's table, which has the views.
  void write(const Annotations& given, RecipeRun& run, Sample& out) const;

 private:
  struct View {
    ViewFormat mask;
    bool as_torch;
    std::string boxes;
    std::string labels;
    std::string crowd;
    std::string keypoints;
  };

  bool is_staged(const View& view) const { return stages_masks || view.mask.varies(); }
  void write_mask(const View& view, const Annotations& given, const ViewDrawer& drawn,
                  TableWriter& table, Input file, Sample& out) const;
  void check_wanted(const Annotations& given) const;
  void write_objects(const View& view, std::span<const Object> objects, const ViewDrawer& drawn,
                     Sample& out) const;

  AnnotationFields fields_;
  bool may_flip_;
  std::vector<View> views_;
};

}  // namespace pinfeed::vision::detail
