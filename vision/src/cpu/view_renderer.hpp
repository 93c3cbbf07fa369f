#pragma once

#include <array>
#include <cstddef>

#include "cpu/axis_filter.hpp"
#include "cpu/pixel_loops.hpp"
#include "cpu/raster.hpp"

namespace pinfeed::vision::detail {

/// The part of a stored image of this size that `plan` reads. It may be empty.
Rect stored_area(const ViewPlan& plan, Size stored);

/// Runs passes on the CPU, in memory that it uses again.
class ViewRenderer {
 public:
  /// `source` must hold the plan's stored_area(). The result may point into it, and is valid until
  /// the second call after this one, so it can be the source of the next.
  Raster render(const Raster& source, const ViewPlan& plan);
  /// Makes the user's pixels the source of the next call.
  Raster adopt(const Image& image) { return to_raster(image, next_result()); }

 private:
  Scratch<Pixel>& next_result() noexcept { return results_[++turn_ % 2]; }

  AxisFilter horizontal_;
  AxisFilter vertical_;
  ResampleMemory memory_;
  Scratch<Pixel> gathered_;
  std::array<Scratch<Pixel>, 2> results_;
  std::size_t turn_ = 0;
};

}  // namespace pinfeed::vision::detail
