#pragma once

#include <vector>

#include <pinfeed/detail/deferred_images.hpp>
#include <pinfeed/detail/opaque_batch.hpp>

// A batch's deferred images in its slot. They come in groups of equal formats, and each group is
// one stage, whose outputs are the fields "GROUP.VIEW".

namespace pinfeed::vision::detail {

/// In a worker, once for a batch. Throws RunAbandoned.
void store_images(const std::vector<std::vector<const PlannedImage*>>& planned,
                  pinfeed::detail::OpaqueAnswer& answer);

extern const pinfeed::detail::DeferredHooks kImageHooks;

}  // namespace pinfeed::vision::detail
