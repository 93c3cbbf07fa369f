#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <span>
#include <unordered_map>
#include <vector>

#include "program/placement.hpp"
#include "table/recorded/piece.hpp"

namespace pinfeed::vision::detail {

/// Whether it takes few enough placements.
bool can_be_placed(const Piece& piece);

/// Lowers pieces to placements. It holds their pictures, which the table points into.
class PiecePlacer {
 public:
  PiecePlacer(TableWriter& writer, bool is_for_gpu)
      : writer_(writer), lowering_(writer, is_for_gpu) {}

  /// The pieces cover the tensor.
  void add(std::span<const Piece> pieces, int element_bytes, std::uint32_t tensor);
  void finish();

 private:
  /// Waits for finish(), when it is known how much of each picture is needed.
  struct Pending {
    Placement place;
    LazyPicture picture;
    std::optional<LazyPicture> partner;
  };

  void add_values(Piece piece, Placement place);
  /// One piece, or the three channels of a picture.
  void add_pixels(std::span<const Piece* const> channels, Placement place);
  Extent tables_of(std::span<const Piece* const> channels);

  TableWriter& writer_;
  PictureLowering lowering_;
  std::vector<Pending> pending_;
  std::unordered_map<std::array<Values, 3>, Extent, ValuesHash> tables_;
};

}  // namespace pinfeed::vision::detail
