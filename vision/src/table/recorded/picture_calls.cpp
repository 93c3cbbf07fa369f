#include <pinfeed/detail/lazy_picture.hpp>

#include <algorithm>
#include <cstring>
#include <stdexcept>

#include "program/program_builder.hpp"
#include "table/recorded/picture_node.hpp"
#include "table/recorded/picture_part.hpp"

namespace pinfeed::vision::detail {
namespace {

/// Lowering and freeing a picture recurse this deep, and it holds this many files at most in a row.
constexpr int kMaxDepth = 200;
/// Pillow's limit for a file. A library is left to deal with anything larger.
constexpr std::size_t kMaxPixels = DecodeOptions().max_pixels;

void check_size(Size size) {
  require(std::min(size.width, size.height) > 0 && std::max(size.width, size.height) <= kMaxSide &&
              pixel_count(size) <= kMaxPixels,
          "the picture is empty or too large");
}

void check_channels(std::size_t channels) {
  require(channels == 1 || channels == 3, "a picture has 1 or 3 channels");
}

Rect checked_rect(int x, int y, int width, int height) {
  check_size({height, width});
  require(std::min(x, y) >= -kMaxSide && std::max(x, y) <= kMaxSide, "the place is too far away");
  return {x, y, width, height};
}

Pixel colour_for(int channels, LazyPicture::Colour colour) {
  return channels == 1 ? grey_pixel(colour & 0xff) : colour & 0xffffff;
}

std::shared_ptr<PictureNode> leaf_with_room(Size size) {
  auto leaf = std::make_shared<PictureNode>(PictureNode{
      .size = size, .pixels = std::make_unique_for_overwrite<Pixel[]>(pixel_count(size))});
  leaf->held_pixels.add(pixel_count(size) * sizeof(Pixel));
  return leaf;
}

std::shared_ptr<const PictureNode> rendered(const LazyPicture& picture) {
  const Size size = picture.size();
  auto leaf = leaf_with_room(size);
  std::fill_n(leaf->pixels.get(), pixel_count(size), 0);
  picture.as_channels(3).render(reinterpret_cast<std::uint8_t*>(leaf->pixels.get()),
                                {std::ptrdiff_t{4} * size.width, 4, 1});
  return leaf;
}

std::shared_ptr<const PictureNode> shallow_node(const LazyPicture& picture) {
  return picture.node()->depth < kMaxDepth ? picture.node() : rendered(picture);
}

/// A picture as the last one before it that is no ChannelMap, and the map from there.
struct Mapped {
  explicit Mapped(const LazyPicture& picture)
      : base(picture.node()->map ? picture.node()->input : picture.node(), 3),
        map(picture.node()->map.value_or(ChannelMap())) {}

  LazyPicture joined(int channels) const {
    if (map.sources == ChannelMap::kInOrder && map.levels.empty()) return {base.node(), channels};
    if (const auto colour = base.plain_colour()) {
      const auto level = [&](int c) { return map.level(c, channel_of(*colour, map.sources[c])); };
      return LazyPicture::canvas(base.size(), channels, make_pixel(level));
    }
    auto node = make_node(base, [map = map](ProgramBuilder& builder) {
      if (map.sources != ChannelMap::kInOrder) builder.add(SwizzleOp{map.sources});
      if (!map.levels.empty()) builder.add(LookUpOp{builder.add_table(map.levels)});
    });
    node->map = map;
    return {std::move(node), channels};
  }

  LazyPicture base;
  ChannelMap map;
};

/// For a call that only moves pixels. It goes before a ChannelMap, so that a crop reaches the file.
LazyPicture moved(const LazyPicture& picture, LazyPicture::Call call) {
  if (const auto colour = picture.plain_colour())
    return LazyPicture::canvas(picture.then(std::move(call)).size(), picture.channels(), *colour);
  Mapped mapped(picture);
  mapped.base = mapped.base.then(std::move(call));
  return mapped.joined(picture.channels());
}

}  // namespace

void require(bool holds, const char* what) {
  if (!holds) throw std::invalid_argument(what);
}

LazyPicture without_large_leaves(const LazyPicture& picture) {
  if (pixel_count(picture.size()) == 1) return picture;
  // Enough for a camera's frame of 640 x 480.
  constexpr std::size_t kAlwaysKeptPixels = 5 << 16;
  const std::size_t most = std::max(kAlwaysKeptPixels, 4 * pixel_count(picture.size()));
  return picture.node()->kept_pixels <= most ? picture
                                             : LazyPicture(rendered(picture), picture.channels());
}

std::shared_ptr<PictureNode> make_node(const LazyPicture& input, LazyPicture::Call call,
                                       const LazyPicture* other) {
  thread_local ProgramBuilder trial;
  trial.start_from_result(input.size());
  call(trial);
  return make_node(input, trial.size(), std::move(call), other);
}

std::shared_ptr<PictureNode> make_node(const LazyPicture& input, Size size, LazyPicture::Call call,
                                       const LazyPicture* other) {
  check_size(size);
  auto node = std::make_shared<PictureNode>(PictureNode{.size = size});
  node->input = shallow_node(input);
  if (other != nullptr) node->other = shallow_node(*other);
  node->depth = 1 + std::max(node->input->depth, node->other ? node->other->depth : 0);
  for (const PictureNode* from : {node->input.get(), node->other.get()}) {
    if (from == nullptr) continue;
    node->kept_pixels =
        std::max(node->kept_pixels, from->pixels ? pixel_count(from->size) : from->kept_pixels);
  }
  node->call = std::move(call);
  return node;
}

std::optional<LazyPicture> LazyPicture::from_file(std::span<const std::byte> file,
                                                  std::string name) {
  auto sound = PictureFile::if_sound(FileBytes(file), std::move(name));
  if (!sound) return std::nullopt;
  const int channels = sound->channels();
  auto leaf = std::make_shared<PictureNode>(PictureNode{.size = sound->size()});
  leaf->file = std::move(sound);
  return LazyPicture(std::move(leaf), channels);
}

LazyPicture LazyPicture::from_pixels(const std::uint8_t* first, Size size, int channels,
                                     ByteStrides strides) {
  check_size(size);
  check_channels(channels);
  auto leaf = leaf_with_room(size);
  const std::ptrdiff_t step = channels == 1 ? 0 : strides.channel;
  for (int y = 0; y < size.height; ++y) {
    Pixel* row = leaf->pixels.get() + std::ptrdiff_t{y} * size.width;
    const std::uint8_t* in = first + y * strides.row;
    int x = 0;
    if (step == 1 && strides.column >= 3) {
      // The fourth byte lies before the next pixel's end.
      for (; x < size.width - 1; ++x) row[x] = load<Pixel>(in + x * strides.column) & 0xffffff;
    }
    for (; x < size.width; ++x)
      row[x] = make_pixel([&](int c) { return in[x * strides.column + c * step]; });
  }
  return {std::move(leaf), channels};
}

LazyPicture LazyPicture::canvas(Size size, int channels, Colour colour) {
  check_size(size);
  check_channels(channels);
  const Pixel fill = colour_for(channels, colour);
  const auto call = [=](ProgramBuilder& builder) { builder.crop(whole_rect(size), fill); };
  return {std::make_shared<PictureNode>(PictureNode{.size = size, .call = call, .colour = fill}),
          channels};
}

Size LazyPicture::size() const noexcept { return node_->size; }

std::optional<LazyPicture::Colour> LazyPicture::plain_colour() const noexcept {
  return node_->colour;
}

int LazyPicture::exif_orientation() const {
  return node_->file ? node_->file->exif_orientation() : 1;
}

LazyPicture LazyPicture::then(Call call) const {
  return without_large_leaves({make_node(*this, std::move(call)), channels_});
}

LazyPicture LazyPicture::then(Call call, const LazyPicture& other) const {
  return {make_node(*this, std::move(call), &other), std::max(channels_, other.channels_)};
}

LazyPicture LazyPicture::then_on_each_channel(Call call) const {
  const bool only_reorders = node_->map && node_->map->levels.empty();
  return only_reorders ? moved(*this, std::move(call)) : then(std::move(call));
}

LazyPicture LazyPicture::as_channels(int channels) const {
  check_channels(channels);
  return {node_, channels};
}

// NOLINTNEXTLINE(misc-no-recursion): a part is made of crops and pastes of earlier pictures
LazyPicture LazyPicture::crop(int x, int y, int width, int height, Colour fill,
                              PaddingMode mode) const {
  const Rect rect = checked_rect(x, y, width, height);
  const Size inside = size_of_rect(overlap_of(rect, whole_rect(size())));
  const bool pads = inside != size_of_rect(rect);
  if (!pads && inside == size()) return *this;
  if (!pads && (node_->map ? node_->input : node_)->windowed) return part_of(*this, rect);
  fill = colour_for(channels_, fill);
  const auto call = [=](ProgramBuilder& builder) { builder.crop(rect, fill, mode); };
  if (!pads || mode != PaddingMode::constant) return moved(*this, call);
  return pixel_count(inside) == 0 ? canvas({height, width}, channels_, fill) : then(call);
}

LazyPicture LazyPicture::flip(bool horizontally, bool vertically) const {
  if (!horizontally && !vertically) return *this;
  return moved(*this, [=](ProgramBuilder& builder) { builder.flip(horizontally, vertically); });
}

LazyPicture LazyPicture::transpose() const {
  return moved(*this, [](ProgramBuilder& builder) { builder.transpose(); });
}

LazyPicture LazyPicture::pick(std::vector<std::int32_t> columns,
                              std::vector<std::int32_t> rows) const {
  require(std::max(columns.size(), rows.size()) <= kMaxSide, "the picture is too large");
  const Size picked(static_cast<int>(rows.size()), static_cast<int>(columns.size()));
  check_size(picked);
  const auto [left, right] = std::ranges::minmax(columns);
  const auto [top, bottom] = std::ranges::minmax(rows);
  require(left >= 0 && top >= 0 && right < size().width && bottom < size().height,
          "a column or row is outside the picture");
  for (std::int32_t& column : columns) column -= left;
  for (const std::int32_t row : rows) columns.push_back(row - top);
  return moved(crop(left, top, right + 1 - left, bottom + 1 - top),
               [picked, lists = std::move(columns)](ProgramBuilder& builder) {
                 builder.add(ListedWarpOp{picked, builder.add_table(lists), 0});
               });
}

LazyPicture LazyPicture::look_up(std::span<const std::uint8_t> table) const {
  require(table.size() == 256 || table.size() == 768, "a table has 256 or 768 levels");
  const int stride = table.size() == 256 ? 0 : 256;
  Mapped mapped(*this);
  mapped.map.set_levels([&](int c, int in) { return table[stride * c + mapped.map.level(c, in)]; });
  return mapped.joined(stride == 0 ? channels_ : 3);
}

LazyPicture LazyPicture::choose_channels(std::span<const int> numbers) const {
  check_channels(numbers.size());
  for (const int number : numbers) require(number >= 0 && number < channels_, "no such channel");
  const auto channels = static_cast<int>(numbers.size());
  if (channels_ == 1) return as_channels(channels);
  Mapped mapped(*this);
  const ChannelMap old = mapped.map;
  for (int c = 0; c < 3; ++c) mapped.map.sources[c] = old.sources[numbers[c % channels]];
  if (!old.levels.empty())
    mapped.map.set_levels([&](int c, int in) { return old.level(numbers[c % channels], in); });
  return mapped.joined(channels);
}

LazyPicture LazyPicture::merge(const LazyPicture& red, const LazyPicture& green,
                               const LazyPicture& blue) {
  const std::array parts{Mapped(red), Mapped(green), Mapped(blue)};
  for (const LazyPicture* part : {&red, &green, &blue})
    require(part->channels_ == 1 && part->size() == red.size(), "the channels do not match");
  const void* const base = parts[0].base.identity();
  if (parts[1].base.identity() != base || parts[2].base.identity() != base) {
    const auto put = [](int c) { return [c](ProgramBuilder& to) { to.add(PutChannelOp{c}); }; };
    return red.as_channels(3).then(put(1), green).then(put(2), blue);
  }
  Mapped merged = parts[0];
  for (int c = 0; c < 3; ++c) merged.map.sources[c] = parts[c].map.sources[c];
  merged.map.set_levels([&](int c, int in) { return parts[c].map.level(c, in); });
  return merged.joined(3);
}

// NOLINTNEXTLINE(misc-no-recursion): a part is made of crops and pastes of earlier pictures
LazyPicture LazyPicture::paste(const LazyPicture& piece, int x, int y) const {
  const Rect rect = checked_rect(x, y, piece.size().width, piece.size().height);
  const Rect inside = overlap_of(rect, whole_rect(size()));
  const int channels = std::max(channels_, piece.channels_);
  if (is_empty_rect(inside)) return as_channels(channels);
  if (plain_colour() || size_of_rect(inside) == size()) {
    return piece.as_channels(channels).crop(-x, -y, size().width, size().height,
                                            plain_colour().value_or(0));
  }
  if (const auto colour = piece.plain_colour())
    return as_channels(channels).fill(x, y, rect.width, rect.height, *colour);
  return then(
      [=](ProgramBuilder& builder) {
        builder.add(PasteOp{inside.x, inside.y});
      },
      piece.crop(inside.x - x, inside.y - y, inside.width, inside.height));
}

LazyPicture LazyPicture::fill(int x, int y, int width, int height, Colour colour) const {
  if (width <= 0 || height <= 0) return *this;
  const FillOp op{overlap_of(checked_rect(x, y, width, height), whole_rect(size())),
                  colour_for(channels_, colour)};
  if (is_empty_rect(op.rect)) return *this;
  if (size_of_rect(op.rect) == size()) return canvas(size(), channels_, colour);
  return then([op](ProgramBuilder& builder) { builder.add(op); });
}

LazyPicture LazyPicture::look_up_pair(const LazyPicture& other,
                                      std::span<const std::uint8_t> table) const {
  constexpr int kPairs = 256 * 256;
  const bool is_shared = table.size() == kPairs;
  require(is_shared || table.size() == std::size_t{3} * kPairs, "a table has 256 x 256 levels");
  require(other.size() == size(), "the pictures differ in size");
  std::vector<std::int32_t> words(table.size() / sizeof(std::int32_t));
  std::memcpy(words.data(), table.data(), table.size());
  const LazyPicture result = then(
      [is_shared, words = std::move(words)](ProgramBuilder& builder) {
        builder.add(PairLookUpOp{builder.add_table(words), is_shared ? 0 : kPairs});
      },
      other);
  return is_shared ? result : result.as_channels(3);
}

}  // namespace pinfeed::vision::detail
