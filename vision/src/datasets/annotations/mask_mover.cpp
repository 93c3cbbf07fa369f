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
  Plane plane{mask.pixels.data(), {mask.height, mask.width}};
  const std::span operations = plan(plane.size, moves, sampling).operations;
  for (std::size_t turn = 0; turn < operations.size(); ++turn) {
    const Size size = size_after(operations[turn], plane.size);
    std::uint8_t* next =
        turn + 1 == operations.size() ? out : planes_[turn % 2].take(pixel_count(size));
    if (const auto* lists = std::get_if<ListedWarpOp>(&operations[turn])) {
      run(*lists, plane, next);
    } else {
      run(std::get<NearestWarpOp>(operations[turn]), plane, next);
    }
    plane = {next, size};
  }
}

Program MaskMover::plan(Size size, std::span<const Move> moves, MaskSampling sampling) {
  sampling_ = sampling;
  operations_.clear();
  tables_.clear();
  if (moves.empty()) add_lists({}, size);
  while (!moves.empty()) {
    const Move& first = moves.front();
    const auto joins = [&](const Move& move) {
      return move.keeps_axes() && fill_of(move) == fill_of(first);
    };
    const std::size_t straight = std::ranges::find_if_not(moves, joins) - moves.begin();
    const std::size_t count = std::max<std::size_t>(straight, 1);
    size = moves[count - 1].to;
    if (straight == 0) {
      operations_.emplace_back(
          NearestWarpOp{size, fixed_point_map(first.map, first.from, size), sampling_.fill});
    } else {
      add_lists(moves.first(count), size);
    }
    moves = moves.subspan(count);
  }
  return {size, operations_, tables_};
}

void MaskMover::add_lists(std::span<const Move> moves, Size size) {
  const std::uint8_t fill = moves.empty() ? 0 : fill_of(moves.front());
  operations_.emplace_back(ListedWarpOp{size, static_cast<int>(tables_.size()), fill});
  for (const bool across : {true, false}) {
    const int length = across ? size.width : size.height;
    tables_.resize(tables_.size() + length);
    const std::span places = std::span(tables_).last(length);
    std::iota(places.begin(), places.end(), 0);
    for (auto move = moves.rbegin(); move != moves.rend(); ++move)
      trace_back(*move, across, places);
  }
}

void MaskMover::trace_back(const Move& move, bool across, std::span<int> places) {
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

void MaskMover::run(const ListedWarpOp& op, Plane in, std::uint8_t* out) const {
  const std::span lists = std::span(tables_).subspan(op.sources);
  gather_mask({in.bytes, in.size.width, lists.first(op.size.width),
               lists.subspan(op.size.width, op.size.height), static_cast<std::uint8_t>(op.fill)},
              out);
}

void MaskMover::run(const NearestWarpOp& op, Plane in, std::uint8_t* out) {
  const std::array<std::uint32_t, 6> m = op.m;
  const PixelGrid bounds{nullptr, 0, in.size.width, in.size.height, nullptr};
  const Size size = op.size;
  const auto fill = static_cast<std::uint8_t>(op.fill);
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
