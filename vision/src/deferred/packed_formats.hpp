#pragma once

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "ops/view_plan.hpp"

// A recipe's formats as plain bytes, without their fields' names. They go through the slot, since
// the parent does not know a recipe that a worker has made.

namespace pinfeed::vision::detail {

std::string pack_formats(std::span<const ViewFormat> formats);
/// Names the fields "GROUP.VIEW".
std::vector<ViewFormat> unpack_formats(std::string_view packed, std::size_t group);

}  // namespace pinfeed::vision::detail
