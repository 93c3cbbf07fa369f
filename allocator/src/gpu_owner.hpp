#pragma once

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {

/// Throws CudaError in a forked child. It has the owner's locks in whatever state other threads had
/// them, and no CUDA context, so it must leave both alone.
inline void require_gpu_owner(OwnerProcess owner) {
  if (owner.is_current()) [[likely]] {
    return;
  }
  throw CudaError(
      "this process was forked from one that uses the GPU, and CUDA does not survive a fork.\n"
      "  Use device and pinned memory in the parent only, or choose thread workers.");
}

}  // namespace pinfeed::detail
