#pragma once

#include <pinfeed/device_stage.hpp>
#include <pinfeed/vision/mixing.hpp>

namespace pinfeed::vision::detail {

/// An image field as the batch is to hold it.
struct MixedImage {
  Field field;
  bool channels_last = false;

  friend bool operator==(const MixedImage&, const MixedImage&) = default;
};

/// Reads the image as float32 and the label as int64, and replaces both.
DeviceStage mix_stage(const Mixing& mixing, const MixedImage& image);

}  // namespace pinfeed::vision::detail
