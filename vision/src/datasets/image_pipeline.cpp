#include <algorithm>
#include <utility>

#include <pinfeed/detail/input_file.hpp>
#include <pinfeed/vision/image_pipeline.hpp>

#include "datasets/named_errors.hpp"
#include "gpu/offload.hpp"
#include "steps/recipe.hpp"

namespace pinfeed::vision {
namespace {

void record_geometry(const detail::Recipe& recipe, const detail::RecipeRun& run, Sample& out) {
  for (std::size_t i = 0; i < recipe.views.size(); ++i) {
    const detail::Recipe::View& view = recipe.views[i];
    if (view.crop_field.empty()) continue;
    const detail::ViewGeometry& kept = run.geometry(i);
    std::ranges::transform(std::array{kept.left, kept.top, kept.width, kept.height},
                           out.field<float>(view.crop_field).begin(),
                           [](double value) { return static_cast<float>(value); });
    std::ranges::copy(std::array{kept.flip_x, kept.flip_y},
                      out.field<bool>(view.flip_field).begin());
  }
}

void finish_on_host(const detail::Recipe& recipe, detail::RecipeRun& run, bool on_gpu,
                    Sample& out) {
  run.decode();
  out.begin(Phase::transform);
  for (std::size_t i = 0; i < recipe.views.size(); ++i) {
    const detail::Raster image = run.render(i);
    if (on_gpu) {
      detail::write_interleaved(image, recipe.formats[i].channels,
                                detail::pixel_buffer(out, recipe.formats, i).data());
    } else {
      recipe.views[i].writer.write(image, out.bytes(recipe.formats[i].field).data());
    }
  }
}

enum class Route { cpu, pixels_to_gpu, file_to_gpu };

Route route_of(const detail::Recipe& recipe, bool on_gpu, const Sample& out) {
  if (!on_gpu) return Route::cpu;
  return recipe.may_offload && out.should_offload() ? Route::file_to_gpu : Route::pixels_to_gpu;
}

/// On the route file_to_gpu, `file` is the sample's file_buffer().
void fill_sample(const detail::Recipe& recipe, std::span<const std::byte> file, Route route,
                 Sample& out) {
  thread_local detail::RecipeRun run;
  out.begin(Phase::decode);
  run.plan(recipe, detail::FileBytes(file), Rng(out.rng()()));
  if (route != Route::file_to_gpu || !run.suits_gpu() ||
      !detail::offload_jpeg(out, file, run.plans())) {
    finish_on_host(recipe, run, route != Route::cpu, out);
  }
  record_geometry(recipe, run, out);
  out.begin(Phase::other);
}

}  // namespace

ImagePipeline::ImagePipeline(Transform transform, const DecodeOptions& options)
    : ImagePipeline(std::vector<Transform>{std::move(transform)}, options) {}

ImagePipeline::ImagePipeline(std::vector<Transform> views, const DecodeOptions& options)
    : recipe_(std::make_shared<const detail::Recipe>(std::move(views), options)) {}

void ImagePipeline::prepare(const LoaderInfo& loader) { on_gpu_ = loader.device.is_cuda(); }

Schema ImagePipeline::schema() const {
  Schema schema;
  if (on_gpu_) {
    schema = detail::offload_fields(recipe_->formats);
  } else {
    for (const detail::ViewFormat& view : recipe_->formats) schema.push_back(view.as_field());
  }
  for (const detail::Recipe::View& view : recipe_->views) {
    if (view.crop_field.empty()) continue;
    schema.push_back({view.crop_field, DType::float32, {4}});
    schema.push_back({view.flip_field, DType::boolean, {2}});
  }
  return schema;
}

std::vector<DeviceStage> ImagePipeline::device_stages() const {
  if (!on_gpu_) return {};
  return {detail::offload_stage(recipe_->formats, options().sync_points_bytes)};
}

void ImagePipeline::load(std::span<const std::byte> file, Sample& out) const {
  const Route route = route_of(*recipe_, on_gpu_, out);
  if (route == Route::file_to_gpu) {
    const auto copy = [file](std::span<std::byte> room) { std::ranges::copy(file, room.begin()); };
    return load(file.size(), copy, out);
  }
  detail::check_file_bytes(file.size(), options());
  fill_sample(*recipe_, file, route, out);
}

void ImagePipeline::load_file(const std::string& path, Sample& out) const {
  out.begin(Phase::read);
  try {
    const auto file = storage::InputFile::of_sample(path);
    const auto read = [&file](std::span<std::byte> room) { file.read_at(0, room); };
    load(file.size_bytes(), read, out);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, path);
  }
}

void ImagePipeline::load(std::size_t size_bytes,
                         const std::function<void(std::span<std::byte>)>& read, Sample& out) const {
  thread_local detail::Scratch<std::byte> memory;
  detail::check_file_bytes(size_bytes, options());
  out.begin(Phase::read);
  const Route route = route_of(*recipe_, on_gpu_, out);
  const std::span<std::byte> file = route == Route::file_to_gpu
                                        ? detail::file_buffer(out, size_bytes)
                                        : std::span(memory.take(size_bytes), size_bytes);
  read(file);
  fill_sample(*recipe_, file, route, out);
}

const DecodeOptions& ImagePipeline::options() const noexcept { return recipe_->options; }

}  // namespace pinfeed::vision
