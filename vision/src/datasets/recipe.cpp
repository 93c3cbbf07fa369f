#include "datasets/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "decode/jpeg/libjpeg_version.hpp"
#include "steps/step_checker.hpp"
#include "table/varying_outputs.hpp"

namespace pinfeed::vision::detail {
namespace {

const Mosaic* mosaic_in(const std::vector<Step>& steps) {
  return steps.empty() ? nullptr : std::get_if<Mosaic>(steps.data());
}

}  // namespace

Recipe::Recipe(std::vector<Transform> transforms, const DecodeOptions& decode_options)
    : options(decode_options), table_fields(transforms.empty() ? "" : transforms.front().field) {
  // Now, since a loader would blame each sample for it, or skip them.
  check_libjpeg();
  if (transforms.empty()) throw Error("an image pipeline needs at least one transform.");
  for (Transform& transform : transforms) {
    if (std::ranges::find(formats, transform.field, &ViewFormat::field) != formats.end()) {
      throw Error(fmt::format("two views write the field \"{}\".\n  Give each its own `field`.",
                              pinfeed::detail::printable(transform.field)));
    }
    const StepChecker checked(transform);
    if (transforms.size() > 1 && mosaic_in(transform.steps) != nullptr)
      throw Error("a pipeline with a Mosaic can have only one view.\n  Leave the others out.");
    formats.push_back(checked.format);
    may_offload = may_offload && !checked.calls_a_function;
    may_flip = may_flip || checked.may_flip;
    views.push_back({std::move(transform.steps),
                     {.max_pixels = options.max_pixels,
                      .float_steps = checked.float_steps,
                      .limits_result = !checked.size},
                     formats.back().levels(),
                     transform.record_geometry ? transform.field + "_crop" : "",
                     transform.record_geometry ? transform.field + "_flip" : "",
                     checked.format.varies() ? transform.field + "_sizes" : ""});
  }
}

void Recipe::offer_float32(const std::function<bool(const Field&, bool)>& wants) {
  for (std::size_t view = 0; view < formats.size(); ++view) {
    ViewFormat& format = formats[view];
    if (!wants(format.as_field(), format.channels_last)) continue;
    format.dtype = DType::float32;
    views[view].levels = format.levels();
  }
}

const Mosaic* Recipe::mosaic() const { return mosaic_in(views.front().steps); }

void RecipeRun::draw_after_mosaic(const Recipe& recipe, Rng rng) {
  recipe_ = &recipe;
  header_ = {.size = recipe.mosaic()->size};
  drawers_.resize(1);
  DrawOptions options = recipe.views[0].options;
  options.is_of_mosaic = true;
  drawers_[0].draw(recipe.views[0].steps, header_.size, header_.orientation, rng.fork(0), options);
}

void RecipeRun::draw(const Recipe& recipe, FileBytes file, const ImageHeader& header, Rng rng) {
  recipe_ = &recipe;
  file_ = file;
  header_ = header;
  finished_.clear();
  drawers_.resize(std::max(drawers_.size(), recipe.views.size()));
  for (std::size_t view = 0; view < recipe.views.size(); ++view) {
    drawers_[view].draw(recipe.views[view].steps, header_.size, header_.orientation, rng.fork(view),
                        recipe.views[view].options);
  }
}

TableWriter& RecipeRun::start_table(const Decoder& decoder, std::string_view name) {
  table_.clear();
  if (!recipe_->may_offload) {
    run_functions(decoder.route);
    return table_;
  }
  const Input source = table_.add_file(file_, header_, decoder, name);
  for (std::size_t view = 0; view < recipe_->views.size(); ++view)
    table_.add_program(drawers_[view].program(), source);
  return table_;
}

TableWriter& RecipeRun::place_views(const Decoder& decoder, std::string_view name) {
  start_table(decoder, name);
  for (std::size_t view = 0; view < recipe_->views.size(); ++view)
    place(view, static_cast<std::int32_t>(view));
  return table_;
}

void RecipeRun::place(std::size_t view, std::int32_t program) {
  const Size size = drawers_[view].program().size;
  Placement placement = place_view(table_, recipe_->formats[view], size,
                                   table_.add_data<std::byte>(recipe_->views[view].levels),
                                   drawers_[view].erasures());
  placement.program = program;
  place_output(table_, recipe_->formats[view], placement);
}

Placement place_view(TableWriter& table, const ViewFormat& format, Size size, Extent levels,
                     std::span<const Erasure> erasures) {
  std::vector<Erasure> complete(erasures.begin(), erasures.end());
  for (Erasure& erasure : complete) {
    erasure.dtype = format.dtype;
    erasure.mean = format.mean;
    erasure.std = format.std;
  }
  Placement place = format.placement(size);
  place.values = levels;
  place.erasures = table.add_data<Erasure>(complete);
  return place;
}

void RecipeRun::run_functions(Route route) {
  const std::span drawers(drawers_.data(), recipe_->views.size());
  Rect area;
  for (const ViewDrawer& drawer : drawers)
    area = bounds_of(area, drawer.program().read_area(header_.size));
  Renderer& renderer = thread_renderer();
  const HeldPicture decoded = renderer.hold(
      [&](Scratch<Pixel>& memory) { return header_.codec->decode(file_, header_, area, memory); });
  for (ViewDrawer& drawer : drawers) {
    HeldPicture image = renderer.render(decoded, drawer.program());
    while (drawer.function() != nullptr) {
      image = call_function(drawer, image);
      drawer.resume(image.size);
      image = renderer.render(image, drawer.program());
    }
    const ViewFormat& format = recipe_->formats[finished_.size()];
    if (format.width != 0 && image.size != Size(format.height, format.width)) {
      throw Error(fmt::format(
          "a function in the transform of \"{}\" changed the image's size, so that it ends as {} x "
          "{}, not {} x {}.\n  Follow it with a step that fixes the size.",
          pinfeed::detail::printable(format.field), image.size.width, image.size.height,
          format.width, format.height));
    }
    finished_.push_back(image);
    table_.add_program({image.size},
                       table_.add_pixels(image, std::exchange(route, Route::uncounted)));
  }
}

HeldPicture RecipeRun::call_function(ViewDrawer& drawer, const Picture& image) {
  const int channels = drawer.channels();
  Image pixels = to_image(image, channels);
  // A generator of its own, so that the later steps' draws do not depend on how many it takes.
  Rng rng(drawer.rng()());
  drawer.function()->function(pixels, rng);
  check_consistent(pixels, "the image that a transform's function left");
  if (pixels.channels != channels) {
    throw Error(fmt::format(
        "a transform's function turned {} channels into {}.\n  Use the step Grayscale for that.",
        channels, pixels.channels));
  }
  return thread_renderer().hold([&](Scratch<Pixel>& memory) { return to_picture(pixels, memory); });
}

}  // namespace pinfeed::vision::detail
