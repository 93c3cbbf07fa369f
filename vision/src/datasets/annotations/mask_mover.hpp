#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <pinfeed/detail/deferred_images.hpp>

#include "program/scratch.hpp"
#include "steps/move.hpp"

namespace pinfeed::vision::detail {

/// Moves one mask after another with nearest sampling, in memory that it uses again. All moves
/// between two rotations or shears become one table of columns and one of rows, so most masks are
/// copied once.
class MaskMover {
 public:
  /// `out` has the size that the moves end with.
  void move(const Image& mask, std::span<const Move> moves, MaskSampling sampling,
            std::uint8_t* out);

 private:
  struct Plane {
    const std::uint8_t* bytes;
    Size size;
  };

  std::uint8_t fill_of(const Move& move) const {
    return move.has_fill ? sampling_.fill : sampling_.implicit_fill;
  }
  /// All of `moves` have one fill.
  void gather(Plane in, std::span<const Move> moves, std::uint8_t* out);
  /// Replaces places along one axis of the move's result with their sources, or -1 for the fill.
  void trace_back(const Move& move, bool across, std::vector<int>& places);
  void warp(Plane in, const Move& move, std::uint8_t* out) const;

  MaskSampling sampling_;
  std::vector<int> columns_;
  std::vector<int> rows_;
  std::vector<int> sources_;
  std::array<Scratch<std::uint8_t>, 2> planes_;
};

}  // namespace pinfeed::vision::detail
