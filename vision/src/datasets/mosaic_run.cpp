#include "datasets/mosaic_run.hpp"

#include <algorithm>

#include "datasets/annotations/annotation_writer.hpp"
#include "datasets/annotations/object_moves.hpp"
#include "decode/named_errors.hpp"
#include "program/ops/opencv/resize.hpp"

namespace pinfeed::vision::detail {
namespace {

Size with_long_side(Size image, double long_side) {
  const double factor = long_side / std::max(image.width, image.height);
  const auto scaled = [factor](int side) {
    return std::max(opencv::nearest_int(side * factor), 1);
  };
  return {scaled(image.height), scaled(image.width)};
}

/// Resizes an image, and then cuts `rect` out of it.
std::array<Move, 2> resize_and_crop(Size from, Size to, Rect rect) {
  return {Move::of_resize(from, to), Move::of_crop(to, rect)};
}

}  // namespace

void MosaicRun::draw(const Setup& setup, std::size_t index, Sample& out) {
  const AnnotatedImages& images = setup.images;
  const int side = setup.step.size;
  const bool has_masks = !images.mask_path(index).empty();
  size_ = side;
  fill_ = to_pixel(setup.step.fill);
  objects_.clear();
  keypoints_.clear();
  mask_.width = mask_.height = side;
  mask_.channels = 1;
  mask_.pixels.assign(has_masks ? pixel_count(size_) : 0, setup.mask_fill);

  // The sample that replaces a skipped one has its generator, and must not meet the same files.
  Rng rng = Rng(out.rng()()).fork(index);
  const double long_side = side * rng.uniform(setup.step.scale[0], setup.step.scale[1]);
  const int centre_x = 1 + static_cast<int>(rng.below(side - 1));
  const int centre_y = 1 + static_cast<int>(rng.below(side - 1));
  for (std::size_t corner = 0; corner < tiles_.size(); ++corner) {
    Tile& tile = tiles_[corner];
    if (corner > 0) index = rng.below(images.size());
    tile.path = images.files().path(index);
    Annotations given = images.objects(index);
    const std::string mask_name = images.mask_path(index);
    Image mask;
    if (has_masks) {
      const DecodeOptions& options = images.pipeline().options();
      out.begin(Phase::decode);
      mask = on_file_named(mask_name, [&] {
        return decode_mask(fetch_file(mask_name, setup.cache, options, tile.memory), options);
      });
      given.mask = &mask;
      given.mask_name = mask_name;
    }
    out.begin(Phase::read);
    on_file_named(tile.path, [&] { read(setup, given, tile); });

    out.begin(Phase::transform);
    const Size resized = with_long_side(tile.upright, long_side);
    tile.whole = {centre_x - (corner % 2 == 0 ? resized.width : 0),
                  centre_y - (corner < 2 ? resized.height : 0), resized.width, resized.height};
    tile.shown = overlap_of(tile.whole, whole_rect(size_));
    add_objects(given, tile);
    if (has_masks) add_mask(mask, tile);
  }
  annotations_ = {.mask = has_masks ? &mask_ : nullptr, .objects = objects_};
}

void MosaicRun::read(const Setup& setup, const Annotations& given, Tile& tile) {
  const DecodeOptions& options = setup.images.pipeline().options();
  tile.file = FileBytes(fetch_file(tile.path, setup.cache, options, tile.memory));
  tile.header = read_image_header(tile.file, options);
  if (setup.images.finds_orientation()) tile.header = header_as_annotated(tile.header, given);
  tile.upright = Orientation::from_exif(tile.header.orientation).turned(tile.header.size);
  check_annotations_fit(given, tile.upright);
}

void MosaicRun::add_objects(const Annotations& given, const Tile& tile) {
  const auto moves = resize_and_crop(tile.upright, size_of_rect(tile.whole),
                                     shifted_rect(whole_rect(size_), -tile.whole.x, -tile.whole.y));
  for (Object object : given.objects) {
    std::vector<Keypoint> points(object.keypoints.size());
    if (!move_object(object, moves, size_, points)) continue;
    if (!points.empty()) object.keypoints = keypoints_.emplace_back(std::move(points));
    objects_.push_back(object);
  }
}

void MosaicRun::add_mask(const Image& mask, const Tile& tile) {
  const Rect shown = tile.shown;
  std::uint8_t* row = tile_mask_.take(pixel_count(size_of_rect(shown)));
  mask_mover_.move(mask, resize_and_crop(tile.upright, size_of_rect(tile.whole), tile.window()), {},
                   row);
  for (std::ptrdiff_t y = shown.y; y < shown.y + shown.height; ++y, row += shown.width)
    std::copy_n(row, shown.width, mask_.pixels.begin() + y * size_.width + shown.x);
}

std::array<std::int32_t, 2> MosaicRun::add_to(
    TableWriter& table, const std::function<Decoder(FileBytes)>& decoder_for) {
  const auto add_tile = [&](const Tile& tile) {
    const opencv::Resize resize(tile.upright, size_of_rect(tile.whole),
                                opencv::Resize::Filter::linear);
    builder_.start_from_source(tile.header.size, tile.header.orientation);
    builder_.crop(resize.reach(tile.window()));
    resize.add_to(builder_, tile.window());
    return table.add_program(builder_.finish(), table.add_file(tile.file, tile.header,
                                                               decoder_for(tile.file), tile.path));
  };
  const auto add_half = [&](const Tile& left, const Tile& right, int top, int bottom) {
    const std::int32_t first = add_tile(left);
    const std::int32_t second = add_tile(right);
    builder_.start_from_result(size_of_rect(left.shown));
    builder_.add(JoinOp{.size = {bottom - top, size_.width},
                        .left = left.shown.x,
                        .top = left.shown.y - top,
                        .drop = right.shown.y - left.shown.y,
                        .fill = fill_});
    return table.add_program(builder_.finish(), Input::program(first), second);
  };
  const int centre_y = tiles_[2].shown.y;
  return {add_half(tiles_[0], tiles_[1], 0, centre_y),
          add_half(tiles_[2], tiles_[3], centre_y, size_.height)};
}

}  // namespace pinfeed::vision::detail
