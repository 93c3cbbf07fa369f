#pragma once

#include <cstdint>

#include "program/program_builder.hpp"

namespace pinfeed::vision::detail::opencv {

/// One call of cv2.resize, of whose result any window can be made alone.
class Resize {
 public:
  /// The last is OpenCV 4's. OpenCV 5 replaced it by Pillow's nearest filter.
  enum class Filter : std::uint8_t { nearest, linear, cubic, area, nearest_exact };

  /// `fx` and `fy` are the call's, if it gave them in place of a size. Only the cubic filter needs
  /// to know the `channels`.
  Resize(Size from, Size to, Filter filter, int channels = 3, double fx = 0, double fy = 0);

  /// False if one pixel would be the mean of so many that it would hold up a kernel.
  bool is_covered() const noexcept {
    return filter_ != Filter::area || across_.step * down_.step <= 1 << 16;
  }
  /// The part of the input that `window` of the result reads. Neither is empty.
  Rect reach(Rect window) const;
  /// Makes `window`, from an image that is reach(window).
  void add_to(ProgramBuilder& builder, Rect window) const;

 private:
  enum class Method : std::uint8_t { listed, linear, cubic, blocks, area };

  struct Axis {
    int from;
    int to;
    double factor;
    /// Input pixels to one of the output.
    double step;
    bool is_horizontal;
  };
  /// The taps of one output, which may lie past the edges, and the words that follow the first.
  struct Taps {
    int first;
    int count;
    std::array<std::int32_t, 4> words{};
  };

  Method choose_method() const;
  Taps taps(const Axis& axis, int output) const;
  int nearest_tap(const Axis& axis, int output) const;
  Taps linear_taps(const Axis& axis, int output) const;
  static Taps cubic_taps(const Axis& axis, int output);
  static Taps area_taps(const Axis& axis, int output);
  int list_taps(ProgramBuilder& builder, Rect window, int words) const;

  Axis across_;
  Axis down_;
  Filter filter_;
  int channels_;
  Method method_;
};

}  // namespace pinfeed::vision::detail::opencv
