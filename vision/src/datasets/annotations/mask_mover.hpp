#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include <pinfeed/detail/deferred_images.hpp>

#include "program/program.hpp"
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
  /// The same moves, for a mask of this size that is decoded elsewhere. It is valid until the next
  /// call of either function.
  Program plan(Size size, std::span<const Move> moves, MaskSampling sampling);

 private:
  struct Plane {
    const std::uint8_t* bytes;
    Size size;
  };

  std::uint8_t fill_of(const Move& move) const {
    return move.has_fill ? sampling_.fill : sampling_.implicit_fill;
  }
  /// All of `moves` have one fill.
  void add_lists(std::span<const Move> moves, Size size);
  /// Replaces places along one axis of the move's result with their sources, or -1 for the fill.
  void trace_back(const Move& move, bool across, std::span<int> places);
  void run(const ListedWarpOp& op, Plane in, std::uint8_t* out) const;
  static void run(const NearestWarpOp& op, Plane in, std::uint8_t* out);

  MaskSampling sampling_;
  std::vector<Operation> operations_;
  std::vector<int> tables_;
  std::vector<int> sources_;
  std::array<Scratch<std::uint8_t>, 2> planes_;
};

}  // namespace pinfeed::vision::detail
