#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <pinfeed/device_stage.hpp>
#include <pinfeed/sample.hpp>

#include "ops/view_plan.hpp"

// How an image reaches a GPU. For each sample the worker either calls file_buffer() and has
// offload_jpeg() accept it, or fills pixel_buffer() for every view.

namespace pinfeed::vision::detail {

/// The fields that workers write in place of the views' own.
Schema offload_fields(std::span<const ViewFormat> views);

/// Consumes those fields and writes the views.
DeviceStage offload_stage(std::span<const ViewFormat> views, std::size_t sync_points_bytes);

/// Room in the ring to read the encoded file into.
std::span<std::byte> file_buffer(Sample& out, std::size_t size_bytes);

/// Hands `file`, which is the file_buffer(), to the kernels, with one plan per view. Returns false
/// for a file or a plan that they do not cover, which the worker then decodes.
bool offload_jpeg(Sample& out, std::span<const std::byte> file, std::span<const ViewPlan> plans);

/// Room for the finished uint8 pixels of views[view]: height, width, channels.
std::span<std::uint8_t> pixel_buffer(Sample& out, std::span<const ViewFormat> views,
                                     std::size_t view);

}  // namespace pinfeed::vision::detail
