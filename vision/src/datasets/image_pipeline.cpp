#include <algorithm>
#include <utility>

#include <pinfeed/vision/image_pipeline.hpp>

#include "datasets/annotations/annotation_writer.hpp"
#include "datasets/geometry_fields.hpp"
#include "datasets/image_cache.hpp"
#include "datasets/mosaic_run.hpp"
#include "datasets/recipe.hpp"
#include "decode/named_errors.hpp"
#include "render/gpu/launch_plan.hpp"
#include "table/varying_outputs.hpp"

namespace pinfeed::vision {
namespace {

/// Whether the file is to be read into the slot, where the kernels can reach it.
bool offers_file(const detail::Recipe& recipe, bool on_gpu, const Sample& out) {
  return on_gpu && recipe.may_offload && out.should_offload();
}

/// Whether workers write a table for the stage, and not the views' fields.
bool uses_stage(const detail::Recipe& recipe, bool on_gpu) {
  return on_gpu || detail::any_varies(recipe.formats);
}

/// The GPU spends several times as long on a PNG as on a JPEG, so idle workers take those over.
bool has_time_for(const detail::Recipe& recipe, const detail::PngLayout& png) {
  return png.width > 0 && recipe.spare_share && recipe.spare_share->includes(png.stream_bytes);
}

detail::RecipeRun& thread_run() {
  thread_local detail::RecipeRun run;
  return run;
}

/// One sample on its way through a pipeline.
struct Loading {
  const detail::Recipe& recipe;
  const detail::AnnotationWriter* writer;
  bool on_gpu;
  const Annotations& annotations;
  Sample& out;
  detail::RecipeRun& run = thread_run();

  bool offloads() const { return on_gpu && out.should_offload(); }
  bool finds_orientation() const { return writer != nullptr && writer->finds_orientation(); }

  /// The file is in the slot already, if the kernels need it.
  void from_file(std::span<const std::byte> file) const {
    out.begin(Phase::decode);
    const detail::FileBytes bytes(file);
    detail::ImageHeader header = detail::read_image_header(bytes, recipe.options);
    if (finds_orientation()) header = detail::header_as_annotated(header, annotations);
    run.draw(recipe, bytes, header, Rng(out.rng()()));
    finish(decoder_for(bytes));
  }

  /// Draws for a cached file from its note, and leaves the file for the GPU to fetch. False, with
  /// nothing done, if the GPU cannot make it from there.
  bool from_cache(const detail::ImageCache& cache, const detail::ImageCache::Note& note) const {
    if (note.decoder.route != detail::Route::gpu || has_time_for(recipe, note.decoder.png))
      return false;
    if (note.header.orientation != 1 && finds_orientation()) return false;
    Rng rng = out.rng();
    // Only the file's size is used.
    run.draw(recipe, {nullptr, note.bytes.size_bytes}, note.header, Rng(rng()));
    for (std::size_t view = 0; view < recipe.views.size(); ++view) {
      if (!detail::gpu::covers(run.view(view).program())) return false;
    }
    if (!cache.lend(note, out, recipe.table_fields.files)) return false;
    out.rng() = rng;
    finish(note.decoder);
    return true;
  }

  void from_mosaic(detail::MosaicRun& mosaic) const {
    run.draw_after_mosaic(recipe, Rng(out.rng()()));
    run.table().clear();
    run.place_after_mosaic(
        mosaic.add_to(run.table(), [this](detail::FileBytes file) { return decoder_for(file); }));
    write_fields(true);
  }

  detail::Decoder decoder_for(detail::FileBytes file) const {
    using detail::Route;
    if (!offloads()) return {out.was_rejected() ? Route::rejected : Route::setting};
    if (!recipe.may_offload) return {Route::chain};
    const detail::Decoder decoder = detail::choose_decoder(file);
    return has_time_for(recipe, decoder.png) ? detail::Decoder{Route::setting} : decoder;
  }

  void finish(const detail::Decoder& decoder) const {
    run.place_views(decoder);
    write_fields(false);
  }

  /// Of the run's table, whose views are placed.
  void write_fields(bool copies_files) const {
    detail::TableWriter& table = run.table();
    record_geometry(recipe, run, out);
    if (writer != nullptr) {
      out.begin(Phase::transform);
      writer->write(annotations, run, out);
    } else if (annotations.mask != nullptr || !annotations.objects.empty()) {
      throw Error(
          "annotations were given to a pipeline that has no fields for them.\n  Make it with "
          "with_annotations().");
    }
    if (uses_stage(recipe, on_gpu)) {
      const auto [table_bytes, file_bytes] = table.share_out(!offloads());
      if (copies_files) table.write_files(out.bytes(recipe.table_fields.files, file_bytes));
      table.write(out.bytes(recipe.table_fields.table, table_bytes), &out);
    } else {
      std::vector<std::byte*> tensors;
      tensors.reserve(recipe.formats.size());
      for (const detail::ViewFormat& format : recipe.formats)
        tensors.push_back(out.bytes(format.field).data());
      table.render(tensors, &out);
    }
    out.begin(Phase::other);
  }
};

}  // namespace

ImagePipeline::ImagePipeline(Transform transform, const DecodeOptions& options)
    : ImagePipeline(std::vector<Transform>{std::move(transform)}, options) {}

ImagePipeline::ImagePipeline(std::vector<Transform> views, const DecodeOptions& options)
    : recipe_(std::make_shared<const detail::Recipe>(std::move(views), options)) {}

ImagePipeline ImagePipeline::with_annotations(const AnnotationFields& fields) const {
  auto recipe = std::make_shared<detail::Recipe>(*recipe_);
  for (detail::Recipe::View& view : recipe->views) view.options.records_moves = true;
  AnnotationFields settled = fields;
  // The tag must be read to be weighed.
  if (fields.find_orientation)
    settled.find_orientation = !std::exchange(recipe->options.exif_orientation, true);
  ImagePipeline copy = *this;
  copy.annotation_writer_ = std::make_shared<const detail::AnnotationWriter>(*recipe, settled);
  copy.recipe_ = std::move(recipe);
  return copy;
}

ImagePipeline ImagePipeline::with_annotation_files(const AnnotationFields& fields) const {
  ImagePipeline copy = with_annotations(fields);
  auto writer = std::make_shared<detail::AnnotationWriter>(*copy.annotation_writer_);
  writer->has_mask_files = fields.mask;
  copy.annotation_writer_ = std::move(writer);
  return copy;
}

void ImagePipeline::prepare(const LoaderInfo& loader) {
  if (loader.is_subset && has_mosaic()) {
    throw Error(
        "a Mosaic would draw images from outside this subset or split.\n  Give each part a COCO "
        "file or a list of its own.");
  }
  on_gpu_ = loader.device.is_cuda();
  cache_ = detail::ImageCache::of(loader, options());
  if (annotation_writer_ && annotation_writer_->has_mask_files) {
    auto writer = std::make_shared<detail::AnnotationWriter>(*annotation_writer_);
    writer->stages_masks = on_gpu_ && loader.decode != Decode::cpu;
    annotation_writer_ = std::move(writer);
  }
  auto recipe = std::make_shared<detail::Recipe>(*recipe_);
  recipe->spare_share = loader.memory != nullptr ? loader.memory->spare_share() : nullptr;
  if (loader.wants_float32) recipe->offer_float32(loader.wants_float32);
  recipe_ = std::move(recipe);
}

Schema ImagePipeline::schema() const {
  Schema schema;
  if (uses_stage(*recipe_, on_gpu_)) {
    const auto& [files, table] = recipe_->table_fields;
    for (const std::string& name : {files, table})
      schema.push_back({name, DType::uint8, {variable}});
  } else {
    for (const detail::ViewFormat& view : recipe_->formats) schema.push_back(view.as_field());
  }
  add_geometry_fields(*recipe_, schema);
  if (annotation_writer_) annotation_writer_->add_fields(schema);
  return schema;
}

std::vector<DeviceStage> ImagePipeline::device_stages() const {
  if (!uses_stage(*recipe_, on_gpu_)) return {};
  std::vector<detail::ViewFormat> outputs = recipe_->formats;
  if (annotation_writer_) annotation_writer_->add_outputs(outputs);
  return {detail::gpu::image_stage(outputs, options().sync_points_bytes)};
}

void ImagePipeline::load(std::span<const std::byte> file, Sample& out,
                         const Annotations& annotations) const {
  if (offers_file(*recipe_, on_gpu_, out)) {
    const auto copy = [file](std::span<std::byte> room) {
      std::copy(file.begin(), file.end(), room.begin());
    };
    return load(file.size(), copy, out, annotations);
  }
  detail::check_file_bytes(file.size(), options());
  Loading{*recipe_, annotation_writer_.get(), on_gpu_, annotations, out}.from_file(file);
}

void ImagePipeline::load_file(const std::string& path, Sample& out,
                              const Annotations& annotations) const {
  const auto open = [&path](const detail::TakeFile& take) { detail::give_file(path, take); };
  try {
    load(detail::StoredImage{{cache_ ? path : ""}, 0, open}, out, annotations);
  } catch (const SampleError& error) {
    detail::throw_with_name(error, path);
  }
}

void ImagePipeline::load(std::size_t size_bytes,
                         const std::function<void(std::span<std::byte>)>& read, Sample& out,
                         const Annotations& annotations) const {
  thread_local detail::Scratch<std::byte> memory;
  detail::check_file_bytes(size_bytes, options());
  out.begin(Phase::read);
  const std::span<std::byte> file = offers_file(*recipe_, on_gpu_, out)
                                        ? out.bytes(recipe_->table_fields.files, size_bytes)
                                        : std::span(memory.take(size_bytes), size_bytes);
  read(file);
  Loading{*recipe_, annotation_writer_.get(), on_gpu_, annotations, out}.from_file(file);
}

void ImagePipeline::load(const detail::StoredImage& image, Sample& out,
                         const Annotations& annotations) const {
  if (cache_ && offers_file(*recipe_, on_gpu_, out)) {
    const detail::ImageCache::Note* note = cache_->recall(image.object, image.offset);
    const Loading loading{*recipe_, annotation_writer_.get(), on_gpu_, annotations, out};
    if (note != nullptr && loading.from_cache(*cache_, *note)) return;
  }
  const auto take = [&](std::size_t size_bytes, const detail::ReadFile& read) {
    load(size_bytes, read, out, annotations);
  };
  out.begin(Phase::read);
  cache_ ? cache_->fetch(image, std::cref(take)) : image.open(std::cref(take));
}

void ImagePipeline::load_with_mask(const std::string& path, const std::string& mask_path,
                                   Sample& out, Annotations annotations) const {
  thread_local detail::Scratch<std::byte> memory;
  std::optional<detail::MaskFile> file;
  Image mask;
  detail::on_file_named(mask_path, [&] {
    out.begin(Phase::read);
    const std::span bytes = detail::fetch_file(mask_path, cache_.get(), options(), memory);
    out.begin(Phase::decode);
    if (annotation_writer_->stages_masks && out.should_offload()) {
      // For the limits.
      detail::read_image_header(detail::FileBytes(bytes), options());
      file = detail::MaskFile::for_kernels(detail::FileBytes(bytes));
    }
    if (file && !has_time_for(*recipe_, file->layout)) {
      annotations.mask_file = &*file;
    } else {
      annotations.mask = &(mask = decode_mask(bytes, options()));
    }
  });
  annotations.mask_name = mask_path;
  load_file(path, out, annotations);
}

void ImagePipeline::load_mosaic(const AnnotatedImages& images, std::size_t index,
                                Sample& out) const {
  thread_local detail::MosaicRun mosaic;
  mosaic.draw({*recipe_->mosaic(), images, cache_.get(), annotation_writer_->mask_fill()}, index,
              out);
  Loading{*recipe_, annotation_writer_.get(), on_gpu_, mosaic.annotations(), out}.from_mosaic(
      mosaic);
}

bool ImagePipeline::has_mosaic() const noexcept { return recipe_->mosaic() != nullptr; }

bool ImagePipeline::may_flip() const noexcept { return recipe_->may_flip; }

const DecodeOptions& ImagePipeline::options() const noexcept { return recipe_->options; }

}  // namespace pinfeed::vision
