// The two functions that pinfeed takes from Highway's library. All the rest is in its headers.
// conda-forge has that library only as a shared one, which needs a newer libgcc than RHEL 8 has.

#include <hwy/targets.h>

namespace hwy {

// vision/src/cpu/vector_targets.hpp leaves only these two targets.
int64_t SupportedTargets() {
  const bool has_avx2 = __builtin_cpu_supports("x86-64-v3") && __builtin_cpu_supports("aes") &&
                        __builtin_cpu_supports("pclmul");
  return HWY_STATIC_TARGET | (has_avx2 ? HWY_AVX2 : 0);
}

ChosenTarget& GetChosenTarget() {
  static ChosenTarget chosen;
  return chosen;
}

}  // namespace hwy
