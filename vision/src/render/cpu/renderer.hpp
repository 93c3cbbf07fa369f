#pragma once

#include <memory>
#include <vector>

#include "program/program.hpp"
#include "render/cpu/axis_filter.hpp"
#include "render/cpu/pixel_loops.hpp"

namespace pinfeed::vision::detail {

/// A picture that keeps its memory from being used again. That is null for a caller's own pixels.
struct HeldPicture : Picture {
  std::shared_ptr<Scratch<Pixel>> memory{};
};

/// Runs programs on the CPU, in memory that it uses again.
class Renderer {
 public:
  /// `image` must hold the program's read_area(), and `other` all of itself. Neither is changed.
  /// The result is whole, and may point into `image`.
  HeldPicture render(HeldPicture image, const Program& program, const Picture& other = {});

  /// Calls `make` with memory that no picture holds.
  template <class Make>
  HeldPicture hold(const Make& make) {
    std::shared_ptr<Scratch<Pixel>> memory = free_memory();
    return {make(*memory), std::move(memory)};
  }

 private:
  std::shared_ptr<Scratch<Pixel>> free_memory();
  HeldPicture resample(const ResampleOp& op, const HeldPicture& source);

  AxisFilter horizontal_;
  AxisFilter vertical_;
  ResampleMemory resample_memory_;
  std::vector<std::shared_ptr<Scratch<Pixel>>> pool_;
};

}  // namespace pinfeed::vision::detail
