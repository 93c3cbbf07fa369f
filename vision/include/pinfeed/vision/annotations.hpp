#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <span>
#include <string_view>

#include <pinfeed/schema.hpp>
#include <pinfeed/vision/steps.hpp>

namespace pinfeed::vision {

namespace detail {
struct MaskFile;
}

/// The fields that follow an image through its transform. They have these names for the first
/// view, and FIELD_mask and so on for the others.
///
/// Mirrored padding adds no objects. After a rotation with `expand`, boxes and keypoints follow the
/// pixels, which may be one pixel away from torchvision's result.
struct AnnotationFields {
  /// "mask", uint8 [height, width]. It is padded, or is a list, as its image is.
  bool mask = false;
  /// What the mask holds where its image is padded or filled: 0 to 255.
  int mask_fill = 255;
  /// "boxes", float32 [variable, 4], and "labels", int64 [variable]. A box is clipped to the image.
  /// If a side is then under one pixel, its object is dropped, unless a keypoint is visible.
  bool boxes = false;
  /// "crowd", bool [variable]. Without it, crowds are dropped.
  bool crowd = false;
  /// "keypoints", float32 [variable, this many, 3], unless it is zero.
  int keypoints = 0;
  /// How the rows' objects become a batch. Padded labels are -1.
  Collate collate = Collate::pad;
  /// Without exif_orientation, turns an image upright if the annotations' size shows that they were
  /// made on the upright one. An EXIF tag that the size says nothing about is then a SampleError.
  bool find_orientation = false;
};

/// A marked point of an object, in pixels.
struct Keypoint {
  float x = 0;
  float y = 0;
  /// Zero is a point that is not marked. It becomes zero when the point leaves the image.
  float visibility = 1;
};

/// A box with its label and keypoints.
struct Object {
  /// Left, top, right and bottom, in pixels.
  std::array<float, 4> box{};
  std::int64_t label = 0;
  bool is_crowd = false;
  /// Any that are missing at the end are not marked.
  std::span<const Keypoint> keypoints{};
  /// After a flip, keypoint i is the one that was at flip_indices[i], so that a left eye is still
  /// a left eye. An object with several keypoints needs it if the transform may flip.
  std::span<const int> flip_indices{};
};

/// What is known of one image. With exif_orientation, it describes the upright image.
struct Annotations {
  /// One channel, of the image's size.
  const Image* mask = nullptr;
  /// For errors.
  std::string_view mask_name{};
  std::span<const Object> objects{};
  /// The size of the image that the objects were marked on. Another is a SampleError. Zero is any.
  Size size{};
  /// Leave it null. AnnotatedImages sets it in place of `mask`, for a file that the GPU decodes.
  const detail::MaskFile* mask_file = nullptr;
};

/// The class numbers in a PNG: a palette's indices, grey levels of 1, 8 or 16 bits, or three equal
/// channels. Throws SampleError for a number above 255, colours and transparency.
Image decode_mask(std::span<const std::byte> file, const DecodeOptions& options = {});
/// Reads a file, and decodes it with decode_mask().
Image read_mask(const std::filesystem::path& file, const DecodeOptions& options = {});

}  // namespace pinfeed::vision
