#pragma once

#include <vector>

#include "engine/host_memory.hpp"
#include "engine/request.hpp"

namespace pinfeed::detail {

/// Pads or packs the rows of a variable-length field. Returns it and its lengths or offsets, or
/// else the rows of a list.
std::vector<DenseField> collate(const RaggedField& ragged, HostMemory& memory);

}  // namespace pinfeed::detail
