#include "datasets/annotations/mask_mover.hpp"

#include <algorithm>
#include <numeric>

#include "datasets/annotations/mask_gather.hpp"
#include "program/ops/pillow/border_ops.hpp"
#include "program/ops/torch/resize_taps.hpp"
#include "program/program_builder.hpp"

namespace pinfeed::vision::detail {

void MaskMover::move(const Image& mask, std::span<const Move> moves, MaskSampling sampling,
                     std::uint8_t* out) {
  sampling_ = sampling;
  Plane plane{mask.pixels.data(), {mask.height, mask.width}};
  for (std::size_t turn = 0;; ++turn) {
    const auto joins = [&](const Move& move) {
      return move.keeps_axes() && fill_of(move) == fill_of(moves.front());
    };
    const std::size_t straight = std::ranges::find_if_not(moves, joins) - moves.begin();
    if (straight == moves.size()) return gather(plane, moves, out);
    const std::size_t count = std::max<std::size_t>(straight, 1);
    const Size size = moves[count - 1].to;
    std::uint8_t* next = planes_[turn % 2].take(pixel_count(size));
    if (straight == 0) {
      warp(plane, moves.front(), next);
    } else {
      gather(plane, moves.first(count), next);
    }
    plane = {next, size};
    moves = moves.subspan(count);
  }
}

void MaskMover::gather(Plane in, std::span<const Move> moves, std::uint8_t* out) {
  const Size size = moves.empty() ? in.size : moves.back().to;
  const std::uint8_t fill = moves.empty() ? 0 : fill_of(moves.front());
  columns_.resize(size.width);
  rows_.resize(size.height);
  std::iota(columns_.begin(), columns_.end(), 0);
  std::iota(rows_.begin(), rows_.end(), 0);
  for (auto move = moves.rbegin(); move != moves.rend(); ++move) {
    trace_back(*move, true, columns_);
    trace_back(*move, false, rows_);
  }
  gather_mask({in.bytes, in.size.width, columns_, rows_, fill}, out);
}

void MaskMover::trace_back(const Move& move, bool across, std::vector<int>& places) {
  const int length = across ? move.from.width : move.from.height;
  const double step = move.map[across ? 0 : 4];
  const double offset = move.map[across ? 2 : 5];
  const auto replace = [&](const auto& source_of) {
    for (int& place : places) place = place < 0 ? -1 : source_of(place);
  };
  if (move.mode != PaddingMode::constant) {
    return replace(
        [&](int place) { return fold_into(place + static_cast<int>(offset), length, move.mode); });
  }
  if (move.kind == Move::Kind::resize && sampling_.as_torch) {
    return replace([&](int place) {
      return torch_nearest(place, length, across ? move.to.width : move.to.height, move.is_exact,
                           move.to.width + move.to.height);
    });
  }
  // Pillow finds each source by repeated addition. Only the places in use are kept, since a resize
  // that a crop follows may be of any length.
  const int last = std::ranges::max(places);
  int first = last;
  for (const int place : places) first = place < 0 ? first : std::min(first, place);
  sources_.clear();
  double source = offset + step * 0.5;
  for (int place = 0; place <= last; ++place, source += step) {
    if (place < first) continue;
    sources_.push_back(source >= 0 && source < length ? static_cast<int>(source) : -1);
  }
  replace([&](int place) { return sources_[place - first]; });
}

void MaskMover::warp(Plane in, const Move& move, std::uint8_t* out) const {
  const std::array<std::uint32_t, 6> m = fixed_point_map(move.map, move.from, move.to);
  const PixelGrid bounds{nullptr, 0, in.size.width, in.size.height, nullptr};
  const Size size = move.to;
  const std::uint8_t fill = sampling_.fill;
  for (int y = 0; y < size.height; ++y) {
    for (int x = 0; x < size.width; ++x) {
      const int column = static_cast<std::int32_t>(m[2] + x * m[0] + y * m[1]) >> 16;
      const int row = static_cast<std::int32_t>(m[5] + x * m[3] + y * m[4]) >> 16;
      *out++ =
          bounds.holds(column, row) ? in.bytes[std::ptrdiff_t{row} * in.size.width + column] : fill;
    }
  }
}

}  // namespace pinfeed::vision::detail
