#pragma once

#include <span>
#include <vector>

#include "decode/png/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Lays out the work and the scratch memory of PNGs that are decoded together.
class PngPlan {
 public:
  /// `image` has its file, layout, rejection and area. The file suits the kernels, and is aligned
  /// to 4 bytes.
  const PngWork& add(PngWork image, ScratchLayout& scratch);
  /// Once, after the last image. The pointers are left to the caller.
  PngArgs finish(ScratchLayout& scratch);

  std::span<const PngWork> work() const noexcept { return images_; }

 private:
  std::vector<PngWork> images_;
  PngArgs args_;
};

}  // namespace pinfeed::vision::detail::gpu
