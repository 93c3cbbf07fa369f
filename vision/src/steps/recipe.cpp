#include "steps/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "steps/view_format.hpp"

namespace pinfeed::vision::detail {
namespace {

void check_intermediate(Size size, const DecodeOptions& options) {
  if (pixel_count(size) <= options.max_pixels && std::max(size.width, size.height) <= kMaxSide) {
    return;
  }
  throw SampleError(fmt::format(
      "the transform would make an image of {} x {} pixels on the way, and the limit "
      "is {} pixels, or {} a side.\n  Crop straight after resizing, or raise max_pixels.",
      size.width, size.height, options.max_pixels, kMaxSide));
}

}  // namespace

Recipe::Recipe(std::vector<Transform> transforms, const DecodeOptions& decode_options)
    : options(decode_options) {
  if (transforms.empty()) throw Error("an image pipeline needs at least one transform.");
  for (Transform& transform : transforms) {
    if (std::ranges::find(formats, transform.field, &ViewFormat::field) != formats.end()) {
      throw Error(fmt::format("two views write the field \"{}\".\n  Give each its own `field`.",
                              pinfeed::detail::printable(transform.field)));
    }
    formats.push_back(checked_format(transform));
    for (const Step& step : transform.steps) {
      if (std::holds_alternative<Apply>(step)) may_offload = false;
    }
    views.push_back({std::move(transform.steps), FieldWriter(formats.back()),
                     transform.record_geometry ? transform.field + "_crop" : "",
                     transform.record_geometry ? transform.field + "_flip" : ""});
  }
}

void RecipeRun::plan(const Recipe& recipe, FileBytes file, Rng rng) {
  recipe_ = &recipe;
  file_ = file;
  header_ = read_image_header(file, recipe.options);
  planners_.clear();
  plans_.clear();
  for (const Recipe::View& view : recipe.views) {
    planners_.emplace_back(view.steps, header_.size, header_.orientation, rng.fork(plans_.size()));
    plans_.push_back(planners_.back().next_pass());
  }
}

bool RecipeRun::suits_gpu() const noexcept {
  return header_.codec == &kJpegCodec && std::ranges::all_of(planners_, &ViewPlanner::done);
}

void RecipeRun::decode() {
  Rect wanted;
  for (const ViewPlan& plan : plans_) wanted = bounds_of(wanted, stored_area(plan, header_.size));
  decoded_ = header_.codec->decode(file_, header_, wanted, decoded_memory_);
}

Raster RecipeRun::render(std::size_t view) {
  ViewPlanner& planner = planners_[view];
  Raster image = decoded_;
  for (ViewPlan plan = plans_[view];; plan = planner.next_pass()) {
    if (!planner.done()) check_intermediate(size_of_rect(plan.window), recipe_->options);
    image = renderer_.render(image, plan);
    while (const Apply* step = planner.take_function()) image = apply(*step, image, planner);
    if (planner.done()) break;
  }
  const ViewFormat& format = recipe_->formats[view];
  if (image.size != Size(format.height, format.width)) {
    throw Error(fmt::format(
        "a function in the transform of \"{}\" changed the image's size, so that it ends as {} x "
        "{}, not {} x {}.\n  Follow it with a step that fixes the size.",
        pinfeed::detail::printable(format.field), image.size.width, image.size.height, format.width,
        format.height));
  }
  return image;
}

Raster RecipeRun::apply(const Apply& step, const Raster& image, ViewPlanner& planner) {
  Image pixels = to_image(image, planner.channels());
  // A generator of its own, so that the later steps' draws do not depend on how many it takes.
  Rng rng(planner.rng()());
  step.function(pixels, rng);
  check_consistent(pixels, "the image that a transform's function left");
  if (pixels.channels != planner.channels()) {
    throw Error(fmt::format(
        "a transform's function turned {} channels into {}.\n  Use the step Grayscale for that.",
        planner.channels(), pixels.channels));
  }
  planner.set_size({pixels.height, pixels.width});
  return renderer_.adopt(pixels);
}

}  // namespace pinfeed::vision::detail
