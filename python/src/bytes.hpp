#pragma once

#include <span>

#include "bindings.hpp"

namespace pinfeed::python {

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

}  // namespace pinfeed::python
