#include "steps/recipe.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

#include "jpeg/libjpeg_version.hpp"
#include "steps/step_checker.hpp"

namespace pinfeed::vision::detail {

Recipe::Recipe(std::vector<Transform> transforms, const DecodeOptions& decode_options)
    : options(decode_options), slot_fields(transforms.empty() ? "" : transforms.front().field) {
  // Now, since a loader would blame each sample for it, or skip them.
  check_libjpeg();
  if (transforms.empty()) throw Error("an image pipeline needs at least one transform.");
  for (Transform& transform : transforms) {
    if (std::ranges::find(formats, transform.field, &ViewFormat::field) != formats.end()) {
      throw Error(fmt::format("two views write the field \"{}\".\n  Give each its own `field`.",
                              pinfeed::detail::printable(transform.field)));
    }
    const StepChecker checked(transform);
    formats.push_back(checked.format);
    may_offload = may_offload && !checked.calls_a_function;
    may_flip = may_flip || checked.may_flip;
    views.push_back({std::move(transform.steps),
                     {options.max_pixels, checked.float_steps},
                     FieldWriter(formats.back()),
                     transform.record_geometry ? transform.field + "_crop" : "",
                     transform.record_geometry ? transform.field + "_flip" : ""});
  }
}

void RecipeRun::plan(const Recipe& recipe, FileBytes file, const ImageHeader& header, Rng rng) {
  recipe_ = &recipe;
  file_ = file;
  header_ = header;
  planners_.resize(std::max(planners_.size(), recipe.views.size()));
  programs_.clear();
  for (std::size_t view = 0; view < recipe.views.size(); ++view) {
    planners_[view].plan(recipe.views[view].steps, header_.size, header_.orientation,
                         rng.fork(view), recipe.views[view].options);
    programs_.push_back(planners_[view].program());
  }
}

void RecipeRun::add_weights() {
  for (std::size_t view = 0; view < programs_.size(); ++view) {
    planners_[view].add_weights();
    programs_[view] = planners_[view].program();
  }
}

void RecipeRun::decode() { decoded_ = decode_for(programs_, file_, header_, decoded_memory_); }

Raster RecipeRun::render(std::size_t view) {
  ViewPlanner& planner = planners_[view];
  Raster image = renderer_.render(decoded_, programs_[view]);
  while (planner.function() != nullptr) {
    image = call_function(planner, image);
    planner.resume(image.size);
    programs_[view] = planner.program();
    image = renderer_.render(image, programs_[view]);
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

Raster RecipeRun::call_function(ViewPlanner& planner, const Raster& image) {
  const int channels = planner.program().channels;
  Image pixels = to_image(image, channels);
  // A generator of its own, so that the later steps' draws do not depend on how many it takes.
  Rng rng(planner.rng()());
  planner.function()->function(pixels, rng);
  check_consistent(pixels, "the image that a transform's function left");
  if (pixels.channels != channels) {
    throw Error(fmt::format(
        "a transform's function turned {} channels into {}.\n  Use the step Grayscale for that.",
        channels, pixels.channels));
  }
  return renderer_.adopt(pixels);
}

}  // namespace pinfeed::vision::detail
