#include "datasets/annotations/annotation_writer.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "datasets/annotations/mask_mover.hpp"
#include "datasets/annotations/object_moves.hpp"
#include "table/varying_outputs.hpp"

namespace pinfeed::vision::detail {
namespace {

using pinfeed::detail::spelled;

void require_image_size(Size image, Size found, std::string_view subject) {
  if (found == image) return;
  throw SampleError(fmt::format(
      "the image is {} x {}, but {} {} x {}.\n  {}", image.width, image.height, subject,
      found.width, found.height,
      found == Size(image.width, image.height)
          ? "If an EXIF tag turns the image, change exif_orientation. Otherwise turn one of them."
          : "Give them the same size."));
}

std::optional<Size> mask_size(const Annotations& given) {
  if (given.mask_file != nullptr) return given.mask_file->size();
  if (given.mask != nullptr) return Size(given.mask->height, given.mask->width);
  return {};
}

}  // namespace

void check_annotations_fit(const Annotations& given, Size image) {
  if (given.size != Size()) require_image_size(image, given.size, "its objects were marked on");
  if (const Size size = mask_size(given).value_or(image); size != image) {
    require_image_size(image, size,
                       fmt::format("its mask {}{}is", pinfeed::detail::printable(given.mask_name),
                                   given.mask_name.empty() ? "" : " "));
  }
  for (const Object& object : given.objects) {
    if (std::ranges::all_of(object.box, [](float edge) { return std::isfinite(edge); })) continue;
    throw SampleError("one of the image's boxes holds NaN or infinity.");
  }
}

void check_flip_indices(std::span<const int> indices) {
  std::vector<bool> seen(indices.size());
  for (const int index : indices) {
    if (index < 0 || index >= std::ssize(indices) || seen[index]) {
      throw Error(fmt::format("{} must hold each number from 0 to {} once.",
                              pinfeed::detail::option("flip_indices"), indices.size() - 1));
    }
    seen[index] = true;
  }
}

ImageHeader header_as_annotated(ImageHeader header, const Annotations& given) {
  // Every library turns a TIFF upright.
  if (header.orientation == 1 || header.codec == &kTiffCodec) return header;
  const Size marked = mask_size(given).value_or(given.size);
  if (marked == Size() ||
      Orientation::from_exif(header.orientation).turned(header.size) == header.size) {
    throw SampleError(fmt::format(
        "the image has the EXIF orientation {}, and its size does not tell whether it was "
        "annotated "
        "upright or as it is stored.\n  Set {} if it was upright, as browsers and OpenCV show it, "
        "and otherwise {}.",
        header.orientation,
        spelled({"DecodeOptions::exif_orientation", "exif_orientation=True", "--exif-orientation"}),
        spelled({"AnnotationFiles::ignore_exif", "exif_orientation=False", "--ignore-exif"})));
  }
  if (marked == header.size) header.orientation = 1;
  return header;
}

AnnotationWriter::AnnotationWriter(const Recipe& recipe, const AnnotationFields& fields)
    : fields_(fields), may_flip_(recipe.may_flip) {
  if (!recipe.may_offload) {
    throw Error(
        "masks, boxes and points cannot follow the step Apply, whose function may move any pixel."
        "\n  Use the built-in steps in its place.");
  }
  if (fields.mask_fill < 0 || fields.mask_fill > 255) {
    throw Error(fmt::format("mask_fill is {}, and must be 0 to 255.", fields.mask_fill));
  }
  if (fields.keypoints < 0 || fields.keypoints > kMostKeypoints) {
    throw Error(
        fmt::format("keypoints is {}, and must be 0 to {}.", fields.keypoints, kMostKeypoints));
  }
  for (const ViewFormat& format : recipe.formats) {
    const std::string prefix = views_.empty() ? "" : format.field + "_";
    const ViewFormat mask{
        .field = prefix + "mask",
        .width = format.width,
        .height = format.height,
        .channels = 1,
        .dtype = DType::uint8,
        .collate = format.collate,
        .size_divisible = format.size_divisible,
        .is_mask = true,
        .fill = static_cast<std::uint8_t>(format.varies() ? fields.mask_fill : 0)};
    views_.push_back({mask, format.by_reciprocal, prefix + "boxes", prefix + "labels",
                      prefix + "crowd", prefix + "keypoints"});
  }
}

void AnnotationWriter::add_fields(Schema& schema) const {
  const Collate collate = fields_.collate;
  for (const View& view : views_) {
    if (fields_.mask && !is_staged(view)) schema.push_back(view.mask.as_field());
    if (fields_.boxes) {
      schema.push_back({view.boxes, DType::float32, {variable, 4}, collate});
      schema.push_back({view.labels, DType::int64, {variable}, collate, -1});
    }
    if (fields_.crowd) schema.push_back({view.crowd, DType::boolean, {variable}, collate});
    if (fields_.keypoints > 0)
      schema.push_back({view.keypoints, DType::float32, {variable, fields_.keypoints, 3}, collate});
  }
}

void AnnotationWriter::add_outputs(std::vector<ViewFormat>& outputs) const {
  for (const View& view : views_) {
    if (fields_.mask && is_staged(view)) outputs.push_back(view.mask);
  }
}

void AnnotationWriter::check_wanted(const Annotations& given) const {
  if (fields_.mask != mask_size(given).has_value()) {
    throw Error(fields_.mask ? "the pipeline has the field \"mask\", but this image was given none."
                             : "a mask was given, but AnnotationFields::mask is not set.");
  }
  if (given.mask != nullptr) {
    check_consistent(*given.mask, "the mask");
    if (given.mask->channels != 1)
      throw Error("the mask has three channels, and must have one.\n  Read it with read_mask().");
  }
  for (const Object& object : given.objects) {
    if (!fields_.boxes && fields_.keypoints == 0)
      throw Error("objects were given, but AnnotationFields asks for no boxes or keypoints.");
    if (object.box[0] > object.box[2] || object.box[1] > object.box[3])
      throw SampleError("a box ends before it begins.\n  Give left, top, right and bottom.");
    if (may_flip_ &&
        object.keypoints.size() > std::max<std::size_t>(object.flip_indices.size(), 1)) {
      throw Error(
          "the transform flips, but it is not known which keypoints then change places.\n"
          "  Set Object::flip_indices, with a number for each keypoint.");
    }
    check_flip_indices(object.flip_indices);
    if (std::ssize(object.keypoints) <= fields_.keypoints) continue;
    throw Error(fmt::format("an object has {} keypoints, and AnnotationFields::keypoints is {}.",
                            object.keypoints.size(), fields_.keypoints));
  }
}

void AnnotationWriter::write(const Annotations& given, RecipeRun& run, Sample& out) const {
  check_wanted(given);
  check_annotations_fit(given, run.upright_size());
  const Input file = given.mask_file != nullptr
                         ? run.table().add_mask(*given.mask_file, given.mask_name)
                         : Input();
  for (std::size_t i = 0; i < views_.size(); ++i) {
    write_objects(views_[i], given.objects, run.view(i), out);
    if (fields_.mask) write_mask(views_[i], given, run.view(i), run.table(), file, out);
  }
}

void AnnotationWriter::write_mask(const View& view, const Annotations& given,
                                  const ViewDrawer& drawn, TableWriter& table, Input file,
                                  Sample& out) const {
  thread_local MaskMover mover;
  thread_local Scratch<std::uint8_t> memory;
  const MaskSampling sampling{mask_fill(), view.as_torch};
  if (!is_staged(view)) {
    return mover.move(*given.mask, drawn.moves(), sampling,
                      reinterpret_cast<std::uint8_t*>(out.bytes(view.mask.field).data()));
  }
  Placement place = view.mask.placement(drawn.size());
  if (file) {
    static const std::vector<std::byte> kLevels = view.mask.levels();
    place.program =
        table.add_program(mover.plan(given.mask_file->size(), drawn.moves(), sampling), file);
    place.values = table.add_data<std::byte>(kLevels);
  } else {
    const std::span moved(memory.take(pixel_count(drawn.size())), pixel_count(drawn.size()));
    mover.move(*given.mask, drawn.moves(), sampling, moved.data());
    place.content = Content::elements;
    place.values = table.add_data<std::uint8_t>(moved);
  }
  place_output(table, view.mask, place);
}

void AnnotationWriter::write_objects(const View& view, std::span<const Object> objects,
                                     const ViewDrawer& drawn, Sample& out) const {
  thread_local std::vector<Object> kept;
  thread_local std::vector<Keypoint> points;
  const auto count = static_cast<std::size_t>(fields_.keypoints);
  kept.clear();
  for (Object object : objects) {
    if (object.is_crowd && !fields_.crowd) continue;
    points.resize((kept.size() + 1) * count);
    if (move_object(object, drawn.moves(), drawn.size(), std::span(points).last(count)) ||
        !fields_.boxes)
      kept.push_back(object);
  }
  if (fields_.boxes) {
    auto edge = out.field<float>(view.boxes, kept.size()).begin();
    for (const Object& object : kept) edge = std::ranges::copy(object.box, edge).out;
    std::ranges::transform(kept, out.field<std::int64_t>(view.labels, kept.size()).begin(),
                           &Object::label);
  }
  if (fields_.crowd) {
    std::ranges::transform(kept, out.field<bool>(view.crowd, kept.size()).begin(),
                           &Object::is_crowd);
  }
  if (fields_.keypoints == 0) return;
  auto number = out.field<float>(view.keypoints, kept.size()).begin();
  for (const auto& [x, y, visibility] : std::span(points).first(kept.size() * count))
    number = std::ranges::copy(std::array{x, y, visibility}, number).out;
}

}  // namespace pinfeed::vision::detail
