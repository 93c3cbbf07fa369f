#pragma once

#include <span>
#include <string>

#include <pinfeed/device_stage.hpp>

#include "ops/view_plan.hpp"

namespace pinfeed::vision::detail::gpu {

/// The variable-length fields that workers write in place of the views' own: see image_plan.hpp.
struct SlotFields {
  /// `name` tells them from those of the sample's other images.
  explicit SlotFields(const std::string& name)
      : file("_file_" + name), plan("_plan_" + name), pixels("_pixels_" + name) {}

  std::string file;
  std::string plan;
  std::string pixels;
};

/// Consumes the SlotFields that are named after the first view, and writes the views.
DeviceStage image_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes);

}  // namespace pinfeed::vision::detail::gpu
