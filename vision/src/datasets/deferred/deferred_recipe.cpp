#include <pinfeed/detail/deferred_images.hpp>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/input_file.hpp>

#include "datasets/annotations/annotation_writer.hpp"
#include "datasets/annotations/mask_mover.hpp"
#include "datasets/annotations/object_moves.hpp"
#include "decode/damage_check.hpp"
#include "decode/jpeg/jpeg_markers.hpp"
#include "decode/named_errors.hpp"

namespace pinfeed::vision::detail {
namespace {

RecipeRun& start_run(const Recipe& recipe, const SeededFile& file) {
  thread_local RecipeRun run;
  check_file_bytes(file.bytes.size(), recipe.options);
  run.draw(recipe, FileBytes(file.bytes), Rng(file.seed));
  return run;
}

/// The draws of RecipeRun::draw(), up to a step.
const ViewDrawer& draw_moves(const Recipe& recipe, const SeededFile& file, std::size_t view,
                             std::size_t step_count, const Annotations& given) {
  thread_local ViewDrawer drawer;
  const ImageHeader header = read_image_header(FileBytes(file.bytes), recipe.options);
  check_annotations_fit(given, Orientation::from_exif(header.orientation).turned(header.size));
  const std::span steps(recipe.views.at(view).steps);
  drawer.draw(steps.first(std::min(step_count, steps.size())), header.size, header.orientation,
              Rng(file.seed).fork(view), {.records_moves = true});
  return drawer;
}

}  // namespace

DeferredRecipe::DeferredRecipe(std::vector<Transform> views, bool exif_orientation,
                               std::string_view description)
    : digest_(
          pinfeed::detail::Fingerprint().add(description).add(exif_orientation ? 1 : 0).value()) {
  // No view becomes a field, so two may come with one name.
  for (std::size_t view = 0; view < views.size(); ++view) views[view].field = std::to_string(view);
  recipe_ = std::make_shared<const Recipe>(
      std::move(views),
      DecodeOptions{.exif_orientation = exif_orientation, .refuse_deep_grey = true});
}

std::vector<Shape> DeferredRecipe::shapes() const {
  std::vector<Shape> shapes;
  for (const ViewFormat& format : recipe_->formats) shapes.push_back(format.as_field().shape);
  return shapes;
}

bool DeferredRecipe::may_flip() const noexcept { return recipe_->may_flip; }

void DeferredRecipe::render(const SeededFile& file, std::span<std::byte* const> out) const {
  on_file_named(file.name, [&] { start_run(*recipe_, file).place_views({}).render(out); });
}

DeferredImage DeferredRecipe::defer(const SeededFile& file, bool was_decoded, bool verifies) const {
  RecipeRun& run = *on_file_named(file.name, [&] { return &start_run(*recipe_, file); });
  const FileBytes bytes(file.bytes);
  Decoder decoder = was_decoded ? Decoder{Route::setting} : choose_decoder(bytes);
  if (verifies) decoder = check_for_damage(bytes, decoder).decoder;
  TableWriter& table = run.start_table(decoder, file.name);
  for (std::size_t view = 0; view < recipe_->views.size(); ++view) {
    const ViewDrawer& drawn = run.view(view);
    Placement place =
        place_view(table, recipe_->formats[view], drawn.program().size, {}, drawn.erasures());
    place.program = static_cast<std::int32_t>(view);
    table.place(place);
  }
  DeferredImage image{recipe_, std::make_shared<MovableFile>(MovableFile{file.bytes}), file.seed,
                      digest_};
  image.table.resize(table.share_out().table_bytes);
  table.write(image.table);
  return image;
}

void DeferredRecipe::move_mask(const SeededFile& file, std::size_t view, const Annotations& given,
                               MaskSampling sampling, std::uint8_t* out) const {
  thread_local MaskMover mover;
  on_file_named(file.name, [&] {
    mover.move(*given.mask, draw_moves(*recipe_, file, view, SIZE_MAX, given).moves(), sampling,
               out);
  });
}

std::vector<bool> DeferredRecipe::move_objects(const SeededFile& file, std::size_t view,
                                               std::size_t steps,
                                               const ObjectArrays& objects) const {
  check_flip_indices(objects.flip_indices);
  std::vector<Object> given(objects.boxes.size() / 4);
  std::vector<Keypoint> points(objects.keypoints.size() / 3);
  for (std::size_t i = 0; i < points.size(); ++i)
    points[i] = {objects.keypoints[3 * i], objects.keypoints[3 * i + 1],
                 objects.keypoints[3 * i + 2]};
  std::vector<Keypoint> moved(given.empty() ? 0 : points.size() / given.size());
  for (std::size_t i = 0; i < given.size(); ++i) {
    std::ranges::copy(objects.boxes.subspan(4 * i, 4), given[i].box.begin());
    given[i].keypoints = std::span(points).subspan(i * moved.size(), moved.size());
    given[i].flip_indices = objects.flip_indices;
  }
  return on_file_named(file.name, [&] {
    const ViewDrawer& drawer = draw_moves(*recipe_, file, view, steps, {.objects = given});
    std::vector<bool> kept;
    auto edge = objects.boxes.begin();
    auto number = objects.keypoints.begin();
    for (Object& object : given) {
      kept.push_back(move_object(object, drawer.moves(), drawer.size(), moved));
      edge = std::ranges::copy(object.box, edge).out;
      for (const auto& [x, y, visibility] : moved)
        number = std::ranges::copy(std::array{x, y, visibility}, number).out;
    }
    return kept;
  });
}

void read_image_file(const std::string& path,
                     const std::function<std::span<std::byte>(std::size_t)>& room) {
  on_file_named(path, [&] {
    const auto file = storage::InputFile::of_sample(path);
    check_file_bytes(file.size_bytes(), {});
    file.read_at(0, room(file.size_bytes()));
  });
}

void check_scans(std::span<const std::byte> file, std::string_view name) {
  on_file_named(name, [&] { check_jpeg_scans(FileBytes(file)); });
}

bool is_plain_jpeg(std::span<const std::byte> file) {
  return gpu::read_covered_header(file).has_value();
}

}  // namespace pinfeed::vision::detail
