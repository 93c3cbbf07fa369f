#pragma once

// Include this before Highway. It leaves AVX2 and the baseline on x86, and NEON on Arm: wider
// vectors would not fill a strip of the resize.
#define HWY_DISABLED_TARGETS \
  (HWY_SSSE3 | HWY_SSE4 | (HWY_AVX2 - 1) | HWY_SVE | HWY_SVE2 | HWY_SVE_256 | HWY_SVE2_128)
