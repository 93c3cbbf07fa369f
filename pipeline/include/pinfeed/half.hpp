#pragma once

#include <cstdint>

namespace pinfeed {

/// IEEE half precision, laid out as CUDA's __half. Conversion rounds to nearest even.
struct float16 {
  std::uint16_t bits = 0;

  float16() = default;
  explicit float16(float value) noexcept;
  operator float() const noexcept;
};

/// The top half of a float, laid out as __nv_bfloat16. Conversion rounds to nearest even.
struct bfloat16 {
  std::uint16_t bits = 0;

  bfloat16() = default;
  explicit bfloat16(float value) noexcept;
  operator float() const noexcept;
};

}  // namespace pinfeed
