#pragma once

#include <vector>

#include <pinfeed/detail/object.hpp>

namespace pinfeed {

/// Where a sample's bytes are. TarIndex::locate and FileList::locate add to it.
using ByteRanges = std::vector<storage::ByteRange>;

}  // namespace pinfeed
