#pragma once

#include <vector>

#include "program/placement.hpp"

namespace pinfeed::vision::detail {

/// Appends placements that put an image at the top left of a larger `room`, with the one element in
/// `fill` everywhere else. `image` is as ViewFormat::placement() gives it, and its offset is the
/// room's. Throws Error for a room that is too large.
void pad_placement(Placement image, Size room, Extent fill, std::vector<Placement>& placements);

/// Throws as pad_placement() does.
void check_room(Size room);

}  // namespace pinfeed::vision::detail
