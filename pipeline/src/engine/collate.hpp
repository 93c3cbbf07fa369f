#pragma once

#include <array>

#include "engine/host_memory.hpp"
#include "engine/request.hpp"

namespace pinfeed::detail {

/// Pads or packs the rows of a variable-length field. Returns it, and its lengths or offsets.
std::array<DenseField, 2> collate(const RaggedField& ragged, HostMemory& memory);

}  // namespace pinfeed::detail
