#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "program/placement.hpp"

// Arrays one after the other in bytes, each at a place that kernels can read with vector loads.

namespace pinfeed::vision::detail {

constexpr std::size_t aligned_to_16(std::size_t bytes) { return (bytes + 15) / 16 * 16; }

template <class T>
Extent append_aligned(std::span<const T> array, std::vector<std::byte>& bytes) {
  const Extent extent{bytes.size(), array.size_bytes()};
  const auto* first = reinterpret_cast<const std::byte*>(array.data());
  bytes.insert(bytes.end(), first, first + array.size_bytes());
  bytes.resize(aligned_to_16(bytes.size()));
  return extent;
}

template <class T>
std::span<const T> array_at(const std::byte* bytes, Extent extent) {
  return {reinterpret_cast<const T*>(bytes + extent.at), extent.size_bytes / sizeof(T)};
}

}  // namespace pinfeed::vision::detail
