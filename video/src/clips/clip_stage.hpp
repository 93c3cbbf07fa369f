#pragma once

#include <span>

#include <pinfeed/detail/spare_share.hpp>
#include <pinfeed/device_stage.hpp>

#include "gpu/hardware.hpp"
#include "program/view_format.hpp"

namespace pinfeed::video::detail {

using pinfeed::detail::SpareShare;

/// `field`, for a clip of that many frames.
Field clip_field(Field field, int frames);

/// Makes the pixels of each row's clip, and runs the image stage on all frames. It consumes the
/// ClipFields that are named after the first view. It sets `share`, the part of the hardware's
/// clips that the workers may take. That and `hardware` may be null.
DeviceStage clip_stage(std::span<const vision::detail::ViewFormat> views, int frames,
                       std::shared_ptr<Hardware> hardware, std::shared_ptr<SpareShare> share);

}  // namespace pinfeed::video::detail
