#pragma once

#include <cstdint>
#include <string>

#include <pinfeed/dataset.hpp>

namespace pinfeed::vision {

/// Which library's results to match. It decides each row's partner, and how cutmix's box is
/// rounded.
enum class Pairing : std::uint8_t {
  torchvision,  ///< the row before, and for the first row the last
  timm,         ///< the row as far from the other end. The middle row of an odd batch is not mixed.
};

/// The settings of with_mixing().
struct Mixing {
  /// Each image's own share is drawn from Beta(alpha, alpha). 0 turns that kind off.
  double mixup_alpha = 0;
  double cutmix_alpha = 0;
  /// The number of classes. A label outside them is a SampleError.
  std::int64_t classes = 0;
  /// The share of each label that is spread over all classes.
  double label_smoothing = 0;
  /// The probability that a batch is mixed at all.
  double probability = 1;
  /// The probability of cutmix instead of mixup, if both are on.
  double switch_probability = 0.5;
  Pairing pairing = Pairing::torchvision;
  std::string image_field = "image";
  std::string label_field = "label";
};

/// Mixes the images of each batch in pairs, on the loader's device, and turns the int64 label into
/// float32 [classes]. Throws Error for options that cannot work. A loader refuses the result if it
/// has masks, boxes or keypoints.
///
/// Images are mixed in float32 and then rounded once to the transform's dtype, which cannot be
/// uint8. An image that no Transform made must be float32 [channels, height, width]. On the CPU,
/// the thread that takes the batch mixes it. For clips, set image_field to "video".
AnyDataset with_mixing(AnyDataset dataset, Mixing mixing);

}  // namespace pinfeed::vision
