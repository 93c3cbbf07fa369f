#pragma once

#include <cstddef>
#include <span>
#include <string>

#include <pinfeed/detail/opaque_batch.hpp>

#include "ops/view_plan.hpp"

// A batch's deferred images in its slot. They come in groups of equal formats, and each group is
// one stage, whose outputs are the fields "GROUP.VIEW".

namespace pinfeed::python {

/// The formats as plain bytes, without their fields' names. They go through the slot, since the
/// parent does not know a recipe that a worker has made.
std::string pack_formats(std::span<const vision::detail::ViewFormat> formats);

extern const detail::DeferredHooks kImageHooks;

}  // namespace pinfeed::python
