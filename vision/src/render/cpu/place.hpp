#pragma once

#include <cstddef>
#include <span>

#include "program/erasure.hpp"
#include "program/picture.hpp"

namespace pinfeed::vision::detail {

/// The pictures are whole, or unused for a content without them.
void place_on_cpu(const Placement& place, const std::byte* values, const Picture& picture,
                  const Picture& partner, void* tensor);

void erase_on_cpu(const Placement& place, std::span<const Erasure> erasures, void* tensor);

}  // namespace pinfeed::vision::detail
