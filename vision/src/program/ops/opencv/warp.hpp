#pragma once

#include <array>
#include <optional>
#include <span>

#include "program/program_builder.hpp"

namespace pinfeed::vision::detail::opencv {

/// One call of cv2.warpAffine or warpPerspective.
class Warp {
 public:
  struct Options {
    bool is_linear = true;
    /// WARP_INVERSE_MAP: the matrix leads from the result to the input.
    bool is_inverse = false;
    PaddingMode border = PaddingMode::constant;
    Pixel fill = 0;
    /// How many columns OpenCV 5's vector loop makes at once. 0 stands for OpenCV 4.
    int lanes = 0;
  };

  /// `matrix` has 6 or 9 values. Nothing for a map that overflows OpenCV's 16-bit coordinates, or
  /// whose horizon comes near the result.
  static std::optional<Warp> make(Size from, Size to, std::span<const double> matrix,
                                  const Options& options);

  /// The part of the input that it reads. It is not empty.
  Rect reach() const noexcept { return reach_; }
  /// To an image that is reach().
  void add_to(ProgramBuilder& builder) const;

 private:
  Warp() = default;
  bool find_reach(Size from);

  /// From the result to the input.
  std::array<double, 9> m_{};
  bool is_affine_ = true;
  Size size_;
  Options options_;
  Rect reach_;
};

}  // namespace pinfeed::vision::detail::opencv
