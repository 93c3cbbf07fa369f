#pragma once

#include <cstddef>
#include <cstdint>

namespace pinfeed::vision::detail {

/// What 0xff and the byte after it mean in a scan.
enum class Escape : std::uint8_t { data, padding, restart, marker };

constexpr Escape escape_of(int code) {
  if (code == 0) return Escape::data;
  if (code == 0xff) return Escape::padding;
  return (code & 0xf8) == 0xd0 ? Escape::restart : Escape::marker;
}

/// Where the first marker in a scan's bytes begins that is no restart marker, or else `size`.
std::size_t find_scan_marker(const std::uint8_t* scan, std::size_t size) noexcept;

}  // namespace pinfeed::vision::detail
