#pragma once

#include <bit>

#include <pinfeed/dtype.hpp>

#include "program/portable.hpp"

#ifdef __CUDACC__
#include <cuda_bf16.h>
#include <cuda_fp16.h>
#endif

namespace pinfeed::vision::detail {

#ifdef __CUDA_ARCH__

PINFEED_HD std::uint32_t bits_of(float value) { return __float_as_uint(value); }
PINFEED_HD float float_of(std::uint32_t bits) { return __uint_as_float(bits); }
PINFEED_HD std::uint16_t float16_bits(float value) {
  return __half_as_ushort(__float2half_rn(value));
}
PINFEED_HD std::uint16_t bfloat16_bits(float value) {
  return __bfloat16_as_ushort(__float2bfloat16_rn(value));
}

#else

PINFEED_HD std::uint32_t bits_of(float value) { return std::bit_cast<std::uint32_t>(value); }
PINFEED_HD float float_of(std::uint32_t bits) { return std::bit_cast<float>(bits); }
PINFEED_HD std::uint16_t float16_bits(float value) { return float16(value).bits; }
PINFEED_HD std::uint16_t bfloat16_bits(float value) { return bfloat16(value).bits; }

#endif

/// The bits of the nearest float32, float16 or bfloat16.
PINFEED_HD std::uint32_t rounded_bits(float value, DType dtype) {
  if (dtype == DType::float32) return bits_of(value);
  return dtype == DType::float16 ? float16_bits(value) : bfloat16_bits(value);
}

PINFEED_HD void store_rounded(void* elements, std::size_t index, float value, DType dtype) {
  const std::uint32_t bits = rounded_bits(value, dtype);
  if (dtype == DType::float32) return store(static_cast<std::uint32_t*>(elements) + index, bits);
  store(static_cast<std::uint16_t*>(elements) + index, static_cast<std::uint16_t>(bits));
}

}  // namespace pinfeed::vision::detail
