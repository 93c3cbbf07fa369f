#include <pinfeed/detail/deferred_images.hpp>

#include <algorithm>
#include <cstring>
#include <utility>

#include <pinfeed/detail/fingerprint.hpp>
#include <pinfeed/detail/input_file.hpp>

#include "annotations/annotation_writer.hpp"
#include "annotations/mask_mover.hpp"
#include "annotations/object_moves.hpp"
#include "datasets/named_errors.hpp"
#include "deferred/packed_formats.hpp"
#include "gpu/batch_plan.hpp"
#include "gpu/image_plan.hpp"
#include "gpu/run.hpp"
#include "jpeg/jpeg_markers.hpp"
#include "jpeg/scan_marker.hpp"

namespace pinfeed::vision::detail {
namespace {

template <class Work>
auto on_file_named(std::string_view name, Work work) {
  try {
    return work();
  } catch (const SampleError& error) {
    if (name.empty()) throw;
    throw_with_name(error, name);
  }
}

RecipeRun& start_run(const Recipe& recipe, const SeededFile& file) {
  thread_local RecipeRun run;
  check_file_bytes(file.bytes.size(), recipe.options);
  run.plan(recipe, FileBytes(file.bytes), Rng(file.seed));
  return run;
}

/// The draws of RecipeRun::plan(), up to a step.
const ViewPlanner& plan_moves(const Recipe& recipe, const SeededFile& file, std::size_t view,
                              std::size_t step_count, const Annotations& given) {
  thread_local ViewPlanner planner;
  const ImageHeader header = read_image_header(FileBytes(file.bytes), recipe.options);
  check_annotations_fit(given, Orientation::from_exif(header.orientation).turned(header.size));
  const std::span steps(recipe.views.at(view).steps);
  planner.plan(steps.first(std::min(step_count, steps.size())), header.size, header.orientation,
               Rng(file.seed).fork(view), {.records_moves = true});
  return planner;
}

/// libjpeg reads past any other damage in a baseline scan, as Pillow lets it.
bool has_stray_marker(std::span<const std::byte> file, const gpu::JpegHeader& jpeg) {
  const FileBytes scan = FileBytes(file).part(jpeg.scan_begin, jpeg.scan_end - jpeg.scan_begin);
  return find_scan_marker(scan.data(), scan.size()) < scan.size();
}

}  // namespace

void PlannedImage::render(std::size_t view, std::byte* out) {
  if (pixels.empty()) {
    on_file_named(name, [&] {
      gpu::repair_image(file, plan, [&](std::size_t size_bytes) {
        pixels.resize(size_bytes);
        return std::span(pixels);
      });
    });
    const gpu::PlanHeader header{gpu::Route::setting};
    std::memcpy(plan.data(), &header, sizeof header);
    file = {};
  }
  std::vector<Program> programs;
  gpu::unpack_plan(plan, programs);
  const Program& program = programs.at(view);
  const auto* first = reinterpret_cast<const std::uint8_t*>(pixels.data()) +
                      gpu::pixel_bytes(std::span(recipe->formats).first(view));
  const Image image{program.size.width, program.size.height, program.channels,
                    std::vector<std::uint8_t>(first, first + program.pixel_bytes())};
  Scratch<Pixel> memory;
  recipe->views[view].writer.write(to_raster(image, memory), program.erasures, out);
}

std::uint64_t PlannedImage::digest() const {
  return pinfeed::detail::Fingerprint()
      .add(recipe_digest)
      .add(seed)
      .add(FileBytes(source).text())
      .value();
}

std::uint64_t PlannedImage::sampled_digest() const {
  constexpr std::size_t kMostBytes = 64;
  std::uint64_t mark = seed + source.size();
  for (std::size_t at = 0; at < source.size(); at += (source.size() / kMostBytes) | 1) {
    mark = mark * 257 + std::to_integer<std::uint64_t>(source[at]);
  }
  return mark;
}

DeferredRecipe::DeferredRecipe(std::vector<Transform> views, bool exif_orientation,
                               std::string_view description)
    : digest_(
          pinfeed::detail::Fingerprint().add(description).add(exif_orientation ? 1 : 0).value()) {
  // No view becomes a field, so two may come with one name.
  for (std::size_t view = 0; view < views.size(); ++view) views[view].field = std::to_string(view);
  recipe_ = std::make_shared<const Recipe>(
      std::move(views),
      DecodeOptions{.exif_orientation = exif_orientation, .refuse_deep_grey = true});
  formats_ = std::make_shared<const std::string>(pack_formats(recipe_->formats));
}

std::vector<Shape> DeferredRecipe::shapes() const {
  std::vector<Shape> shapes;
  for (const ViewFormat& format : recipe_->formats) shapes.push_back(format.as_field().shape);
  return shapes;
}

bool DeferredRecipe::may_flip() const noexcept { return recipe_->may_flip; }

void DeferredRecipe::render(const SeededFile& file, std::span<std::byte* const> out) const {
  on_file_named(file.name, [&] {
    RecipeRun& run = start_run(*recipe_, file);
    run.decode();
    for (std::size_t view = 0; view < out.size(); ++view) {
      const Raster image = run.render(view);
      recipe_->views[view].writer.write(image, run.programs()[view].erasures, out[view]);
    }
  });
}

void DeferredRecipe::render_by_kernels(const SeededFile& file,
                                       std::span<std::byte* const> out) const {
  std::vector<std::byte> padded((file.bytes.size() + 15) / 16 * 16);
  std::ranges::copy(file.bytes, padded.begin());
  RecipeRun& run = start_run(*recipe_, file);
  const gpu::PlanHeader header = gpu::choose_route(run, file.bytes);
  if (header.route != gpu::Route::gpu) throw Error("the kernels do not take this file or chain.");

  std::vector<gpu::OutputJob> outputs;
  for (std::size_t view = 0; view < out.size(); ++view)
    outputs.emplace_back(gpu::describe_output(recipe_->formats[view])).data = out[view];
  gpu::BatchPlan plan(std::move(outputs), 1);
  plan.add_jpeg(padded.data(), header.jpeg, run.programs());
  const std::vector<std::byte> jobs = plan.finish();
  std::vector<std::byte> scratch(plan.scratch_bytes(), std::byte{0xA5});
  std::uint32_t rejected = 0;
  for (const auto& round : plan.rounds(jobs.data(), scratch.data(), &rejected))
    gpu::run_on_host(round);
  if (rejected != 0) throw Error("the kernels rejected this file.");
}

PlannedImage DeferredRecipe::plan(const SeededFile& file, bool was_decoded, bool verifies) const {
  PlannedImage image{recipe_, formats_, file.bytes, std::string(file.name), file.seed, digest_};
  on_file_named(file.name, [&] {
    RecipeRun& run = start_run(*recipe_, file);
    gpu::PlanHeader header{gpu::Route::setting};
    if (!was_decoded) header = gpu::choose_route(run, file.bytes);
    if (verifies && header.route == gpu::Route::gpu && has_stray_marker(file.bytes, header.jpeg)) {
      header = {gpu::Route::rejected};
    }
    if (header.route == gpu::Route::gpu) {
      image.file = file.bytes;
    } else {
      run.decode();
      image.pixels.resize(gpu::pixel_bytes(recipe_->formats));
      gpu::render_pixels(*recipe_, run, image.pixels);
    }
    image.plan.resize(gpu::plan_bytes(run.programs()));
    gpu::pack_plan(header, run.programs(), image.plan);
  });
  return image;
}

void DeferredRecipe::move_mask(const SeededFile& file, std::size_t view, const Annotations& given,
                               MaskSampling sampling, std::uint8_t* out) const {
  thread_local MaskMover mover;
  on_file_named(file.name, [&] {
    mover.move(*given.mask, plan_moves(*recipe_, file, view, SIZE_MAX, given).moves(), sampling,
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
    const ViewPlanner& planner = plan_moves(*recipe_, file, view, steps, {.objects = given});
    std::vector<bool> kept;
    auto edge = objects.boxes.begin();
    auto number = objects.keypoints.begin();
    for (Object& object : given) {
      kept.push_back(move_object(object, planner.moves(), planner.size(), moved));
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
