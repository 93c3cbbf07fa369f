#pragma once

#include <span>

#include "bindings.hpp"

namespace pinfeed::python {

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// Of a tensor, from its data_ptr().
inline std::byte* memory_at(std::uintptr_t address) {
  return reinterpret_cast<std::byte*>(address);  // NOLINT(performance-no-int-to-ptr)
}

inline std::vector<std::byte*> memory_at(const std::vector<std::uintptr_t>& addresses) {
  std::vector<std::byte*> all;
  all.reserve(addresses.size());
  for (const std::uintptr_t address : addresses) all.push_back(memory_at(address));
  return all;
}

}  // namespace pinfeed::python
