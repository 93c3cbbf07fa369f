#include "table/recorded/piece_picture.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>
#include <utility>

#include <pinfeed/detail/torch_calls.hpp>

#include "program/float_plane.hpp"
#include "program/geometry.hpp"
#include "table/recorded/piece.hpp"

namespace pinfeed::vision::detail {
namespace {

/// A plane is read with rows this far apart, so that none runs on into the next.
constexpr std::int64_t kPlanePitch = std::int64_t{2} * kMaxSide;

/// The pieces of one channel, or those of three that have one shape.
using Channels = std::span<const std::vector<Piece>>;

std::span<const std::uint8_t> as_levels(std::string_view bytes) {
  return {reinterpret_cast<const std::uint8_t*>(bytes.data()), bytes.size()};
}

/// Builds a picture from the pieces of a view, in their order. Elements of one byte become its
/// levels. Wider ones keep the levels that they have, so all of a channel's need one table. With
/// `as_floats`, one channel of float32 becomes a float plane instead.
class PlanePainter {
 public:
  PlanePainter(Channels channels, Size size, int element_bytes, bool as_floats = false)
      : channels_(channels), size_(size), element_bytes_(element_bytes), as_floats_(as_floats) {}

  std::optional<Levels> paint() {
    if (element_bytes_ > 1 && !as_floats_ && !find_tables()) return {};
    for (at_ = 0; at_ < channels_[0].size(); ++at_) {
      if (!find_rect() || !paint_piece()) return {};
    }
    if (!picture_) return {};
    std::string table;
    for (const Values& values : tables_) table += values.bytes();
    return Levels{*picture_, std::move(table)};
  }

 private:
  int count() const { return static_cast<int>(channels_.size()); }
  int picture_channels() const { return as_floats_ ? 3 : count(); }
  const Piece& piece(int channel = 0) const { return channels_[channel][at_]; }

  bool find_tables() {
    for (int c = 0; c < count(); ++c) {
      const auto first = std::ranges::find(channels_[c], Piece::Kind::pixels, &Piece::kind);
      if (first == channels_[c].end()) return false;
      tables_[c] = first->values;
    }
    return true;
  }

  bool find_rect() {
    across_ = down_ = {};
    for (const BoxAxis& axis : piece().box.axes) {
      if (axis.step.address != 1 && axis.step.address != kPlanePitch) return false;
      (axis.step.address == 1 ? across_ : down_) = axis;
    }
    const std::int64_t address = piece().box.origin.address;
    rect_ = {static_cast<int>(address % kPlanePitch), static_cast<int>(address / kPlanePitch),
             static_cast<int>(across_.length), static_cast<int>(down_.length)};
    return true;
  }

  bool paint_piece() {
    if (piece().kind == Piece::Kind::constant) return paint_constant();
    const std::optional<LazyPicture> part = as_floats_           ? floats()
                                            : element_bytes_ > 1 ? unchanged_levels()
                                                                 : bytes();
    if (!part) return false;
    if (pixel_count(part->size()) == pixel_count(size_)) {
      picture_ = part;
    } else {
      if (!picture_) picture_ = LazyPicture::canvas(size_, picture_channels(), 0);
      picture_ = picture_->paste(*part, rect_.x, rect_.y);
    }
    return true;
  }

  bool paint_constant() {
    LazyPicture::Colour colour = 0;
    for (int c = 0; c < 3; ++c) {
      const int level = as_floats_
                            ? byte_of(pack_float(load<float>(piece().values.bytes().data())), c)
                            : level_of_constant(c % count());
      if (level < 0) return false;
      colour |= static_cast<LazyPicture::Colour>(level) << (8 * c);
    }
    picture_ = picture_ ? picture_->fill(rect_.x, rect_.y, rect_.width, rect_.height, colour)
                        : LazyPicture::canvas(size_, picture_channels(), colour);
    return true;
  }

  int level_of_constant(int channel) const {
    const std::string_view value = piece(channel).values.bytes();
    if (element_bytes_ == 1) return as_levels(value)[0];
    for (int level = 0; level < 256; ++level) {
      if (tables_[channel].bytes().substr(level * value.size(), value.size()) == value)
        return level;
    }
    return -1;
  }

  std::optional<LazyPicture> unchanged_levels() const {
    for (int c = 0; c < count(); ++c) {
      if (piece(c).kind != Piece::Kind::pixels || piece(c).values != tables_[c]) return {};
    }
    return planes(&Piece::plane, 0, 0);
  }

  std::optional<LazyPicture> floats() const {
    if (piece().kind != Piece::Kind::pixels && piece().kind != Piece::Kind::floats) return {};
    std::optional<LazyPicture> picture = planes(&Piece::plane, 0, 0);
    if (!picture || piece().kind == Piece::Kind::floats) return picture;
    return plane_of(*picture, load<std::array<float, 256>>(piece().values.bytes().data()));
  }

  std::optional<LazyPicture> bytes() const {
    if (piece().kind == Piece::Kind::elements) return copied_elements();
    std::string table;
    bool is_uniform = true;
    for (int c = 0; c < count(); ++c) {
      table += piece(c).values.bytes();
      is_uniform = is_uniform && piece(c).values == piece().values;
    }
    if (is_uniform) table.resize(piece().values.bytes().size());
    std::optional<LazyPicture> picture = planes(&Piece::plane, 0, 0);
    if (!picture || (is_uniform && piece().values == Values::levels())) return picture;
    if (piece().kind == Piece::Kind::pixels) return picture->look_up(as_levels(table));
    const auto partner = planes(&Piece::partner, piece().shift_x, piece().shift_y);
    if (!partner) return {};
    return picture->look_up_pair(*partner, as_levels(table));
  }

  LazyPicture copied_elements() const {
    std::string levels;
    for (int c = 0; c < count(); ++c)
      levels += copy_elements(piece(c).values.data(), piece(c).box, 1);
    return LazyPicture::from_pixels(as_levels(levels).data(), size_of_rect(rect_), count(),
                                    {rect_.width, 1, std::int64_t{rect_.width} * rect_.height});
  }

  /// The levels that the current pieces read, as the view has them.
  std::optional<LazyPicture> planes(std::optional<Plane> Piece::*which, std::int64_t shift_x,
                                    std::int64_t shift_y) const {
    const bool is_transposed = across_.step.y != 0 || down_.step.x != 0;
    const BoxAxis& columns = is_transposed ? down_ : across_;
    const BoxAxis& rows = is_transposed ? across_ : down_;
    const std::optional<Plane>& first = piece().*which;
    if (!first || columns.step.y != 0 || rows.step.x != 0) return {};
    const Spot& origin = piece().box.origin;
    LazyPicture picture =
        walk_picture(first->picture, {origin.x + shift_x, columns.step.x, columns.length},
                     {origin.y + shift_y, rows.step.y, rows.length});
    if (is_transposed) picture = picture.transpose();
    if (piece().kind == Piece::Kind::floats) return picture;
    std::array<int, 3> numbers{};
    for (int c = 0; c < count(); ++c) numbers[c] = (piece(c).*which).value_or(*first).channel;
    return choose_planes(picture, std::span(numbers).first(channels_.size()));
  }

  Channels channels_;
  Size size_;
  int element_bytes_;
  bool as_floats_;
  std::array<Values, 3> tables_;
  std::optional<LazyPicture> picture_;

  // Of the current pieces.
  std::size_t at_ = 0;
  BoxAxis across_;
  BoxAxis down_;
  Rect rect_;
};

bool have_one_shape(const std::vector<Piece>& some, const std::vector<Piece>& others) {
  return std::ranges::equal(some, others, [](const Piece& a, const Piece& b) {
    return a.is_shaped_as(b) && a.box.origin.address == b.box.origin.address;
  });
}

bool is_picture_shape(const std::vector<std::int64_t>& shape) {
  return shape.size() == 3 && (shape[0] == 1 || shape[0] == 3) &&
         std::max(shape[1], shape[2]) <= kMaxSide;
}

}  // namespace

LazyPicture walk_picture(const LazyPicture& picture, Walk columns, Walk rows) {
  const auto is_dense = [](const Walk& walk) {
    return std::abs(walk.step) == 1 || walk.count == 1;
  };
  const auto lowest = [](const Walk& walk) {
    return static_cast<int>(std::min(walk.first, walk.first + walk.step * (walk.count - 1)));
  };
  if (!is_dense(columns) || !is_dense(rows)) {
    const auto listed = [](const Walk& walk) {
      std::vector<std::int32_t> all(walk.count);
      for (std::int64_t i = 0; i < walk.count; ++i)
        all[i] = static_cast<std::int32_t>(walk.first + walk.step * i);
      return all;
    };
    return picture.pick(listed(columns), listed(rows));
  }
  LazyPicture part = picture;
  if (columns.count != picture.size().width || rows.count != picture.size().height) {
    part = picture.crop(lowest(columns), lowest(rows), static_cast<int>(columns.count),
                        static_cast<int>(rows.count));
  }
  return columns.step < 0 || rows.step < 0 ? part.flip(columns.step < 0, rows.step < 0) : part;
}

LazyPicture choose_planes(const LazyPicture& picture, std::span<const int> channels) {
  if (picture.channels() == 1 || std::ranges::equal(channels, std::array{0, 1, 2}))
    return picture.as_channels(static_cast<int>(channels.size()));
  return picture.choose_channels(channels);
}

namespace {

/// By channel. Empty unless it is a lazy picture.
std::vector<std::vector<Piece>> channel_pieces(const Strided& view) {
  if (!is_picture_shape(view.shape) || state_at(view.address) != MemoryState::lazy) return {};
  Strided plane{view.address,
                view.element_bytes,
                {view.shape[1], view.shape[2]},
                {view.strides[1], view.strides[2]}};
  std::vector<std::vector<Piece>> channels;
  for (int c = 0; c < view.shape[0]; ++c, plane.address += view.strides[0] * view.element_bytes) {
    std::optional<std::vector<Piece>> pieces = read_pieces(plane, plane.shape, {kPlanePitch, 1});
    if (!pieces) return {};
    // Those below the last whole one are hidden.
    const auto whole = std::find_if(pieces->rbegin(), pieces->rend(), [&](const Piece& piece) {
      return piece.box.count() == plane.shape[0] * plane.shape[1];
    });
    if (whole != pieces->rend()) pieces->erase(pieces->begin(), whole.base() - 1);
    channels.push_back(std::move(*pieces));
  }
  return channels;
}

AddressBox channel_box(const Strided& view, int channel) {
  return {{channel * view.strides[0]},
          {{view.shape[1], {view.strides[1], 0, 1}}, {view.shape[2], {view.strides[2], 1, 0}}}};
}

}  // namespace

std::optional<LazyPicture> float_plane_of(const Strided& view) {
  const std::vector<std::vector<Piece>> channels = channel_pieces(view);
  if (channels.size() != 1 || view.element_bytes != sizeof(float)) return {};
  const Size size(static_cast<int>(view.shape[1]), static_cast<int>(view.shape[2]));
  const std::optional<Levels> painted = PlanePainter(channels, size, sizeof(float), true).paint();
  return painted ? std::optional(painted->picture) : std::nullopt;
}

bool assign_float_plane(const Strided& to, const LazyPicture& plane, DType dtype) {
  const bool is_float =
      dtype == DType::float32 || dtype == DType::float16 || dtype == DType::bfloat16;
  if (!is_float || std::cmp_not_equal(to.element_bytes, size_of(dtype)) ||
      to.shape != std::vector<std::int64_t>{1, plane.size().height, plane.size().width})
    return false;
  // As a temporary among the members, it makes GCC 12 warn of an uninitialised box.
  Values type(std::string(1, static_cast<char>(dtype)));
  Piece piece{Piece::Kind::floats, {}, std::move(type), Plane{plane}};
  piece.set_box(channel_box(to, 0));
  return store_pieces(to, {std::move(piece)});
}

std::optional<Levels> levels_of(const Strided& view) {
  const std::vector<std::vector<Piece>> channels = channel_pieces(view);
  if (channels.empty()) return {};
  const Size size(static_cast<int>(view.shape[1]), static_cast<int>(view.shape[2]));
  const auto paint = [&](Channels some) {
    return PlanePainter(some, size, view.element_bytes).paint();
  };
  if (channels.size() == 1 ||
      (have_one_shape(channels[0], channels[1]) && have_one_shape(channels[0], channels[2])))
    return paint(channels);
  const std::optional<Levels> red = paint({channels.data(), 1});
  const std::optional<Levels> green = paint({&channels[1], 1});
  const std::optional<Levels> blue = paint({&channels[2], 1});
  if (!red || !green || !blue) return {};
  return Levels{LazyPicture::merge(red->picture, green->picture, blue->picture),
                red->table + green->table + blue->table};
}

bool assign(const Strided& to, const Levels& from) {
  const Size size = from.picture.size();
  const int channels = from.picture.channels();
  const std::size_t row_bytes = std::size_t{256} * to.element_bytes;
  if (to.shape != std::vector<std::int64_t>{channels, size.height, size.width}) return false;
  if (from.table.empty() ? to.element_bytes != 1 : from.table.size() != row_bytes * channels)
    return false;
  std::vector<Piece> pieces;
  for (int c = 0; c < channels; ++c) {
    Piece& piece = pieces.emplace_back(Piece{Piece::Kind::pixels});
    piece.values =
        from.table.empty() ? Values::levels() : Values(from.table.substr(row_bytes * c, row_bytes));
    piece.plane = {from.picture, c};
    piece.set_box(channel_box(to, c));
  }
  return store_pieces(to, std::move(pieces));
}

}  // namespace pinfeed::vision::detail
