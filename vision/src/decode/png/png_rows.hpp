#pragma once

#include <functional>
#include <optional>

#include "decode/png/png_chunks.hpp"

namespace pinfeed::vision::detail {

/// A PNG's rows, inflated by libdeflate. They lie in memory that this thread's next PNG takes over.
class PngRows {
 public:
  /// Nothing for a file that is left to libpng, as every damaged one is.
  static std::optional<PngRows> inflate(FileBytes file);

  const PngLayout& layout() const noexcept { return layout_; }

  /// Calls `take` for each row of `wanted`. Its bytes begin at column 0, and are right as far as
  /// `wanted` reaches. Samples of under 8 bits get a byte each.
  void unfilter(Rect wanted, const std::function<void(int y, const std::uint8_t* row)>& take) const;

 private:
  PngRows(const PngLayout& layout, const std::uint8_t* bytes) : layout_(layout), bytes_(bytes) {}

  const std::uint8_t* stored_row(int y) const {
    return bytes_ + std::ptrdiff_t{y} * layout_.row_bytes();
  }
  PngFilter filter_of(int y) const { return static_cast<PngFilter>(*stored_row(y)); }

  PngLayout layout_;
  const std::uint8_t* bytes_;
};

}  // namespace pinfeed::vision::detail
