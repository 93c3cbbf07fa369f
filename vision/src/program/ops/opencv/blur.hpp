#pragma once

#include <optional>
#include <vector>

#include "program/program_builder.hpp"

namespace pinfeed::vision::detail::opencv {

/// One call of cv2.blur or GaussianBlur. Nothing stands for one whose bytes BlurOp cannot give.
class Blur {
 public:
  /// A kernel's work for each pixel grows with the square of this.
  static constexpr int kMostTaps = 101;

  static std::optional<Blur> box(Size taps, PaddingMode border);
  /// A side of 0 follows from its sigma, and a sigma of 0 from its side.
  static std::optional<Blur> gaussian(Size taps, double sigma_x, double sigma_y,
                                      PaddingMode border);

  void add_to(ProgramBuilder& builder) const;

 private:
  Blur(const BlurOp& op, std::vector<std::int32_t> weights)
      : op_(op), weights_(std::move(weights)) {}

  BlurOp op_;
  std::vector<std::int32_t> weights_;
};

}  // namespace pinfeed::vision::detail::opencv
