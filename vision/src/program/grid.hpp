#pragma once

#include <cstddef>
#include <cstdint>
#include <numeric>
#include <utility>

#include "program/portable.hpp"

// How kernels share out their blocks and their scratch memory. A member that ends in _at is an
// offset into that memory.

namespace pinfeed::vision::detail::gpu {

/// The blocks of one kernel's grid that belong to one piece of work.
struct GridRange {
  std::uint32_t first = 0;
  std::uint32_t count = 0;

  /// One thread's part of writing `owner` for each of them.
  PINFEED_HD void claim(std::uint32_t* owners, std::uint32_t owner, int thread, int threads) const {
    for (std::uint32_t i = thread; i < count; i += threads) owners[first + i] = owner;
  }
};

inline GridRange extend_grid(std::uint32_t& grid, std::uint32_t blocks) {
  return {std::exchange(grid, grid + blocks), blocks};
}

/// If block b works for the owner of block b * stride % `grid`, the owners take turns.
inline std::uint32_t turn_stride(std::uint32_t grid) {
  constexpr double kGoldenSection = 0.618;
  auto stride = static_cast<std::uint32_t>(grid * kGoldenSection);
  while (std::gcd(stride, grid) != 1) ++stride;
  return stride;
}

struct ScratchLayout {
  std::size_t used_bytes = 0;

  std::size_t reserve(std::size_t bytes) {
    constexpr std::size_t kCacheLineBytes = 128;
    return std::exchange(used_bytes,
                         used_bytes + divide_up(bytes, kCacheLineBytes) * kCacheLineBytes);
  }
};

/// What every kernel's arguments begin with.
struct ScratchArgs {
  std::byte* scratch = nullptr;

  template <class T>
  PINFEED_HD T* at(std::size_t offset) const {
    return reinterpret_cast<T*>(scratch + offset);
  }
};

}  // namespace pinfeed::vision::detail::gpu
