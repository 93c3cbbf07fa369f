#pragma once

#include <cstddef>
#include <cstdint>

namespace pinfeed::detail {

/// Device addresses are computed with as numbers: the host never follows them.
using Address = std::uintptr_t;

inline Address address_of(const void* pointer) noexcept {
  return reinterpret_cast<Address>(pointer);
}

inline void* pointer_to(Address address) noexcept {
  return reinterpret_cast<void*>(address);  // NOLINT(performance-no-int-to-ptr)
}

/// `step` is a power of two.
constexpr std::size_t align_down(std::size_t value, std::size_t step) noexcept {
  return value & ~(step - 1);
}
constexpr std::size_t align_up(std::size_t value, std::size_t step) noexcept {
  return align_down(value + step - 1, step);
}

}  // namespace pinfeed::detail
