#pragma once

#include <cstdint>
#include <string>

#include <pinfeed/dataset.hpp>

namespace pinfeed::vision {

/// Whose bytes to give. It decides each row's partner, and how the sides of cutmix's box round.
enum class Pairing : std::uint8_t {
  torchvision,  ///< the row before, and for the first row the last
  timm,         ///< the row as far from the other end. The middle row of an odd batch is not mixed.
};

struct Mixing {
  /// Each image's own share is drawn from Beta(alpha, alpha). 0 turns that kind off.
  double mixup_alpha = 0;
  double cutmix_alpha = 0;
  std::int64_t classes = 0;
  /// The share of each label that is spread over all classes.
  double label_smoothing = 0;
  /// That a batch is mixed at all.
  double probability = 1;
  /// That it gets cutmix, where both kinds are on.
  double switch_probability = 0.5;
  Pairing pairing = Pairing::torchvision;
  std::string image_field = "image";
  std::string label_field = "label";
};

/// Mixes the images of each batch in pairs, on the loader's device, and turns the int64 label into
/// float32 [classes]. Throws Error for options that cannot work.
AnyDataset with_mixing(AnyDataset dataset, Mixing mixing);

}  // namespace pinfeed::vision
