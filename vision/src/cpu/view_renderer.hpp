#pragma once

#include <array>
#include <cstddef>

#include "cpu/axis_filter.hpp"
#include "cpu/pixel_loops.hpp"
#include "formats/codec.hpp"
#include "ops/program.hpp"

namespace pinfeed::vision::detail {

/// The part of a stored image of this size that `plan` reads. It may be empty.
Rect stored_area(const ViewPlan& plan, Size stored);

/// Decodes as much of the file as the programs read.
Raster decode_for(std::span<const Program> programs, FileBytes file, const ImageHeader& header,
                  Scratch<Pixel>& memory);

/// Runs programs on the CPU, in memory that it uses again.
class ViewRenderer {
 public:
  /// `source` must hold the stored_area() of the first pass, and is not changed. The result may
  /// point into it, and is valid until the next call.
  Raster render(Raster source, const Program& program);
  /// Makes the user's pixels the source of the next call.
  Raster adopt(const Image& image) { return to_raster(image, next_result()); }

 private:
  Raster run(const ViewPlan& plan, const Raster& source);
  Scratch<Pixel>& next_result() noexcept { return results_[++turn_ % 2]; }

  AxisFilter horizontal_;
  AxisFilter vertical_;
  ResampleMemory memory_;
  Scratch<Pixel> gathered_;
  std::array<Scratch<Pixel>, 2> results_;
  std::size_t turn_ = 0;
};

}  // namespace pinfeed::vision::detail
