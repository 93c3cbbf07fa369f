#pragma once

#include <string>
#include <vector>

#include <pinfeed/schema.hpp>
#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision {

/// Whether an image's channels come first or last.
enum class Layout { nchw, nhwc };

/// How a decoded image becomes one field.
///
/// If the steps leave images of different sizes, or `collate` or `size_divisible` is set, the batch
/// also has FIELD_sizes, int64 [rows, 2], with each image's height and width.
struct Transform {
  std::vector<Step> steps{};
  /// float32, float16 and bfloat16 hold x / 255. uint8 keeps the pixels, and skips Normalize.
  DType dtype = DType::float32;
  Layout layout = Layout::nchw;
  std::string field = "image";
  /// Adds two fields, to move boxes or masks with. FIELD_crop, float32 [4], is the left, top, width
  /// and height of the part of the image that the output shows. FIELD_flip, bool [2], says whether
  /// that part was then flipped horizontally, and vertically. No step may rotate or shear.
  ///
  /// A point at x lands at `(x - left) * output_width / width`, counted from the right if flipped.
  /// The box may reach past the image where it was padded. It is measured after exif_orientation,
  /// and assumes that an Apply moves nothing.
  bool record_geometry = false;
  /// Multiplies by 1 / 255 as v2's ToDtype does, where ToTensor divides. The last bit may differ.
  bool as_torchvision_v2 = false;
  /// Collate::pad puts each image at the top left of a row as high and as wide as the batch's
  /// largest, and zeros in the rest. Collate::list gives each a tensor of its own.
  Collate collate = Collate::pad;
  /// Pads further, until the height and the width are multiples of this.
  int size_divisible = 1;
};

/// RandomResizedCrop, RandomHorizontalFlip, Normalize.
Transform train_transform(int size = 224, DType dtype = DType::float32,
                          Layout layout = Layout::nchw);

/// Resize to size / 0.875, CenterCrop, Normalize.
Transform eval_transform(int size = 224, DType dtype = DType::float32,
                         Layout layout = Layout::nchw);

}  // namespace pinfeed::vision
