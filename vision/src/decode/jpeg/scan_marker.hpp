#pragma once

#include <cstddef>
#include <cstdint>

namespace pinfeed::vision::detail {

/// Where the first marker in a scan's bytes begins that is no restart marker, or else `size`.
std::size_t find_scan_marker(const std::uint8_t* scan, std::size_t size) noexcept;

}  // namespace pinfeed::vision::detail
