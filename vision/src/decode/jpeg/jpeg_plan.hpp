#pragma once

#include <span>
#include <vector>

#include "decode/jpeg/kernels/work.hpp"

namespace pinfeed::vision::detail::gpu {

/// Lays out the work and the scratch memory of JPEGs that are decoded together.
class JpegPlan {
 public:
  /// Returns its number. `image` has its file, key, header and rejection. The file is aligned to 16
  /// bytes, and readable up to the next multiple of 16. `area` is what will be read of it.
  std::int32_t add(JpegWork image, Rect area, ScratchLayout& scratch);
  /// About what finish() will reserve.
  std::size_t pending_bytes() const;
  /// Once, after the last image. The pointers are left to the caller.
  JpegArgs finish(ScratchLayout& scratch);

  std::span<const JpegWork> work() const noexcept { return images_; }

 private:
  std::vector<JpegWork> images_;
  JpegArgs args_;
};

}  // namespace pinfeed::vision::detail::gpu
