#pragma once

#include <cstdint>

namespace pinfeed::vision::detail {

/// How well a file is searched for damage before it is left encoded.
enum class FileCheck : std::uint8_t {
  none,
  /// A JPEG's markers and a PNG's CRCs. That misses only a PNG that its encoder wrote wrongly.
  quick,
  /// A PNG is inflated too, unless one with the same bytes has passed already.
  full,
};

/// From now on, this process and those that it forks share which PNGs have passed a full check.
void share_full_checks();

}  // namespace pinfeed::vision::detail
