#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "ops/view_plan.hpp"
#include "python_request.hpp"

// A batch's deferred images in its slot. They come in groups of equal formats, and each group is
// one stage, whose outputs are the fields "GROUP.VIEW".

namespace pinfeed::python {

/// The formats as plain bytes, without their fields' names. They go through the slot, since the
/// parent does not know a recipe that a worker has made.
std::string pack_formats(std::span<const vision::detail::ViewFormat> formats);

/// The first three are as in image_plan.hpp.
struct ImageParts {
  std::span<const std::byte> file;
  std::span<const std::byte> plan;
  std::span<const std::byte> pixels;
  std::span<const std::byte> name;
};

struct ImageGroup {
  std::span<const std::byte> formats;
  std::vector<ImageParts> images;
};

// In a worker. Both throw RunAbandoned.

void store_images(std::span<const ImageGroup> groups, RequestAnswer& answer);
/// Decodes the images that reject_images() has marked. Throws SampleError.
void repair_images(RequestAnswer& answer);

// In the parent. `table` is RequestRecord::image_groups.

void collect_images(const detail::SlotMemory& memory, const SlotRegion& table,
                    detail::SlotContents& contents);
void reject_images(const detail::SlotMemory& memory, const SlotRegion& table,
                   std::span<const detail::Rejection> rejections);

}  // namespace pinfeed::python
