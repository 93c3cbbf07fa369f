#include "table/recorded/piece_placer.hpp"

#include <algorithm>
#include <numeric>
#include <tuple>

#include "table/recorded/piece_picture.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::vision::detail {
namespace {

constexpr std::int64_t kMostPlacementsOfAPiece = 256;
constexpr std::int64_t kMostValuesAtOnce = std::int64_t{1} << 28;

/// Evenly spaced pixels along one side of a picture, and where they go.
struct PixelRun {
  std::int64_t step = 1;
  std::int64_t count = 1;
  SideStrides strides{};
};

/// Takes the axes that are the digits of such a run out of the box.
PixelRun take_run(AddressBox& box, std::int64_t Spot::*side) {
  for (BoxAxis& axis : box.axes) {
    if (axis.step.*side < 0) box.reverse(axis);
  }
  PixelRun run;
  std::int64_t last_length = 0;
  for (std::size_t digit = 0; digit < run.strides.strides.size(); ++digit) {
    auto next = box.axes.end();
    for (auto axis = box.axes.begin(); axis != box.axes.end(); ++axis) {
      const std::int64_t step = axis->step.*side;
      if (step == 0 || (axis->step.x != 0 && axis->step.y != 0)) continue;
      if (digit > 0 ? step == run.step * run.count
                    : next == box.axes.end() || step < next->step.*side)
        next = axis;
    }
    if (next == box.axes.end()) break;
    if (digit == 0) run.step = next->step.*side;
    if (digit > 0) run.strides.lengths[digit - 1] = static_cast<std::int32_t>(last_length);
    run.strides.strides[digit] = next->step.address;
    run.count *= last_length = next->length;
    box.axes.erase(next);
  }
  return run;
}

/// A piece of pixels as one placement for each spot of `corners`.
struct PixelLayout {
  explicit PixelLayout(AddressBox box)
      : corners(std::move(box)),
        across(take_run(corners, &Spot::x)),
        down(take_run(corners, &Spot::y)) {}

  bool has_gaps() const { return across.step > 1 || down.step > 1; }
  Rect part_at(std::int64_t x, std::int64_t y) const {
    return {static_cast<int>(x), static_cast<int>(y), static_cast<int>(across.count),
            static_cast<int>(down.count)};
  }
  LazyPicture cut(const LazyPicture& picture, std::int64_t x, std::int64_t y) const {
    return walk_picture(picture, {x, across.step, across.count}, {y, down.step, down.count});
  }

  AddressBox corners;
  PixelRun across;
  PixelRun down;
};

/// A placement of values has one axis across, and three down.
constexpr std::size_t kValueAxes = 4;

/// For each piece, the lowest layer above all earlier pieces that it overlaps, or -1 if the layer
/// above hides it.
std::vector<int> layers_of(std::span<const Piece> pieces) {
  struct Overlap {
    std::size_t earlier;
    std::int64_t count;
  };
  std::vector<int> layers(pieces.size());
  std::vector<std::int64_t> hidden(pieces.size());
  std::vector<Overlap> overlaps;
  std::vector<AddressBox> meetings;
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    overlaps.clear();
    for (std::size_t earlier = 0; earlier < i; ++earlier) {
      if (pieces[earlier].is_apart_from(pieces[i].box.origin.address, pieces[i].last_address))
        continue;
      meetings.clear();
      if (intersect_boxes(pieces[earlier].box, pieces[i].box, meetings) && meetings.empty())
        continue;
      overlaps.push_back({earlier, count_spots(meetings)});
      layers[i] = std::max(layers[i], layers[earlier] + 1);
    }
    for (const auto& [earlier, count] : overlaps) {
      if (layers[earlier] + 1 == layers[i]) hidden[earlier] += count;
    }
  }
  for (std::size_t i = 0; i < pieces.size(); ++i) {
    if (hidden[i] == pieces[i].box.count()) layers[i] = -1;
  }
  return layers;
}

/// Whether one placement can write all three, which it puts in the order of their channels.
bool are_one_picture(std::array<const Piece*, 3>& three) {
  const auto is_channel = [&](const Piece* piece) {
    return piece->plane && piece->is_shaped_as(*three[0]) &&
           (!piece->partner || piece->partner->channel == piece->plane->channel);
  };
  if (!std::ranges::all_of(three, is_channel)) return false;
  const auto channel = [](const Piece* piece) { return piece->plane ? piece->plane->channel : 0; };
  std::ranges::sort(three, {}, channel);
  const auto address = [&](int i) { return three[i]->box.origin.address; };
  return std::ranges::equal(three, std::array{0, 1, 2}, {}, channel) &&
         address(1) - address(0) == address(2) - address(1);
}

}  // namespace

bool can_be_placed(const Piece& piece) {
  const std::vector<BoxAxis>& axes = piece.box.axes;
  if (piece.plane) return PixelLayout(piece.box).corners.count() <= kMostPlacementsOfAPiece;
  std::int64_t count = 1;
  for (std::size_t i = 0; i + kValueAxes < axes.size(); ++i) count *= axes[i].length;
  return count <= kMostPlacementsOfAPiece;
}

void PiecePlacer::add(std::span<const Piece> pieces, int element_bytes, std::uint32_t tensor) {
  const std::vector<int> layers = layers_of(pieces);
  std::vector<std::size_t> order(pieces.size());
  std::iota(order.begin(), order.end(), 0);
  std::erase_if(order, [&](std::size_t i) { return layers[i] < 0; });
  // That brings a picture's channels together again.
  std::ranges::stable_sort(order, {}, [&](std::size_t i) {
    return std::tuple(layers[i], pieces[i].box.origin.y, pieces[i].box.origin.x);
  });

  for (std::size_t at = 0; at < order.size();) {
    const Piece* piece = &pieces[order[at]];
    const int layer = layers[order[at]];
    const Placement place{.element_bytes = element_bytes,
                          .tensor = tensor,
                          .layer = static_cast<std::uint32_t>(layer - layers[order[0]])};
    if (at + 2 < order.size() && layers[order[at + 2]] == layer) {
      std::array three{piece, &pieces[order[at + 1]], &pieces[order[at + 2]]};
      if (are_one_picture(three)) {
        add_pixels(three, place);
        at += three.size();
        continue;
      }
    }
    piece->plane ? add_pixels({&piece, 1}, place) : add_values(*piece, place);
    ++at;
  }
}

// NOLINTNEXTLINE(misc-no-recursion): each level halves the piece
void PiecePlacer::add_values(Piece piece, Placement place) {
  if (piece.box.axes.size() > kValueAxes || piece.box.count() > kMostValuesAtOnce) {
    AddressBox lower = piece.box;
    AddressBox upper = piece.box;
    upper.axes[0].length -= lower.axes[0].length /= 2;
    upper.origin = upper.origin + upper.axes[0].step * lower.axes[0].length;
    add_values(piece.with_box(std::move(lower)), place);
    return add_values(piece.with_box(std::move(upper)), place);
  }
  const bool is_constant = piece.kind == Piece::Kind::constant;
  if (!is_constant) compact_elements(piece, place.element_bytes);
  std::vector<BoxAxis> axes(piece.box.axes.rbegin(), piece.box.axes.rend());
  const std::size_t count = axes.size();
  axes.resize(kValueAxes);
  place.content = is_constant ? Content::constant : Content::elements;
  place.part = {0, 0, static_cast<int>(axes[0].length),
                static_cast<int>(piece.box.count() / axes[0].length)};
  place.offset = piece.box.origin.address;
  place.across.strides[0] = axes[0].step.address;
  for (std::size_t i = 1; i < count; ++i) {
    place.down.strides[i - 1] = axes[i].step.address;
    if (i + 1 < count) place.down.lengths[i - 1] = static_cast<std::int32_t>(axes[i].length);
  }
  place.values = writer_.add_data<char>(piece.values.bytes());
  writer_.place(place);
}

void PiecePlacer::add_pixels(std::span<const Piece* const> channels, Placement place) {
  const Piece& piece = *channels[0];
  if (!piece.plane) return;
  const Plane& plane = *piece.plane;
  const PixelLayout layout(piece.box);
  place.content = piece.partner ? Content::pixel_pairs : Content::pixels;
  if (piece.kind == Piece::Kind::floats) {
    place.content = Content::floats;
    place.rounding = static_cast<DType>(piece.values.bytes()[0]);
  }
  place.first_channel = plane.channel;
  place.channels = static_cast<int>(channels.size());
  if (channels.size() > 1)
    place.channel_stride = channels[1]->box.origin.address - piece.box.origin.address;
  place.across = layout.across.strides;
  place.down = layout.down.strides;
  place.values = tables_of(channels);

  for_each_spot(layout.corners, [&](const Spot& corner) {
    place.offset = corner.address;
    place.part = layout.part_at(corner.x, corner.y);
    if (!piece.partner && !layout.has_gaps()) return pending_.push_back({place, plane.picture, {}});
    place.part = layout.part_at(0, 0);
    std::optional<LazyPicture> partner;
    if (piece.partner) {
      const int channel = piece.partner->channel;
      partner =
          layout.cut(piece.partner->picture, corner.x + piece.shift_x, corner.y + piece.shift_y);
      if (channel != plane.channel) partner = choose_planes(*partner, {&channel, 1});
    }
    pending_.push_back({place, layout.cut(plane.picture, corner.x, corner.y), partner});
  });
}

Extent PiecePlacer::tables_of(std::span<const Piece* const> channels) {
  std::array<Values, 3> rows;
  std::ranges::transform(channels, rows.begin(), &Piece::values);
  if (channels[0]->partner && rows[0] == rows[1] && rows[0] == rows[2]) rows[1] = rows[2] = {};
  const auto [entry, is_new] = tables_.try_emplace(rows);
  if (is_new) {
    std::string bytes;
    for (const Values& row : rows) bytes += row.bytes();
    entry->second = writer_.add_data<char>(bytes);
  }
  return entry->second;
}

void PiecePlacer::finish() {
  struct Needed {
    Rect area;
    std::optional<LazyPicture> cropped;
  };
  std::unordered_map<const void*, Needed> needed;
  for (const Pending& pending : pending_) {
    Rect& area = needed[pending.picture.identity()].area;
    area = bounds_of(area, pending.place.part);
  }
  for (Pending& pending : pending_) {
    auto& [area, cropped] = needed[pending.picture.identity()];
    if (!cropped)
      cropped = walk_picture(pending.picture, {area.x, 1, area.width}, {area.y, 1, area.height});
    pending.place.part.x -= area.x;
    pending.place.part.y -= area.y;
    pending.picture = *cropped;
    lowering_.announce(pending.picture);
    if (pending.partner) lowering_.announce(*pending.partner);
  }
  for (Pending& pending : pending_) {
    pending.place.program = lowering_.program_of(pending.picture);
    if (pending.partner) pending.place.partner = lowering_.program_of(*pending.partner);
    writer_.place(pending.place);
  }
  pending_.clear();
}

struct ViewPlacer::State {
  PiecePlacer placer;
  std::vector<Piece> taken{};
  int element_bytes = 1;
};

ViewPlacer::ViewPlacer(BatchTable& table, bool is_for_gpu)
    : state_(new State{{table.writer(), is_for_gpu}}) {}
ViewPlacer::~ViewPlacer() = default;

bool ViewPlacer::take(const Strided& view, const std::vector<std::int64_t>& strides) {
  std::optional<std::vector<Piece>> pieces = read_pieces(view, view.shape, strides);
  if (!pieces || !std::ranges::all_of(*pieces, can_be_placed)) return false;
  state_->taken = std::move(*pieces);
  state_->element_bytes = view.element_bytes;
  return true;
}

void ViewPlacer::place(std::uint32_t tensor) {
  state_->placer.add(state_->taken, state_->element_bytes, tensor);
}

void ViewPlacer::finish() { state_->placer.finish(); }

}  // namespace pinfeed::vision::detail
