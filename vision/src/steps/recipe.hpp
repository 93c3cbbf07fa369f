#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <pinfeed/vision/transform.hpp>

#include "cpu/field_writer.hpp"
#include "cpu/view_renderer.hpp"
#include "gpu/image_stage.hpp"
#include "ops/orientation.hpp"
#include "steps/view_planner.hpp"

namespace pinfeed::vision::detail {

/// An ImagePipeline's transforms, checked and ready to run. It never changes.
struct Recipe {
  struct View {
    std::vector<Step> steps;
    PlanOptions options;
    FieldWriter writer;
    /// Empty unless the geometry is recorded.
    std::string crop_field;
    std::string flip_field;
  };

  Recipe(std::vector<Transform> transforms, const DecodeOptions& decode_options);

  std::vector<View> views;
  /// One for each view.
  std::vector<ViewFormat> formats;
  DecodeOptions options;
  gpu::SlotFields slot_fields;
  /// False if a user's function needs the pixels on the host.
  bool may_offload = true;
  bool may_flip = false;
};

/// Takes one image after another through a recipe, in memory that it uses again.
class RecipeRun {
 public:
  /// Reads the header and makes each view's draws. `file` must stay valid.
  void plan(const Recipe& recipe, FileBytes file, Rng rng) {
    plan(recipe, file, read_image_header(file, recipe.options), rng);
  }
  /// With a header that is known. Only decode() needs the file then.
  void plan(const Recipe& recipe, FileBytes file, const ImageHeader& header, Rng rng);

  /// One for each view. Where a user's function comes in between, only what is left after render().
  std::span<const Program> programs() const noexcept { return programs_; }

  /// Completes the programs for a GPU.
  void add_weights();

  /// Decodes what the programs read.
  void decode();
  /// The view's finished pixels, valid until the next call.
  Raster render(std::size_t view);
  /// Complete after render(), or if the recipe may_offload.
  const ViewGeometry& geometry(std::size_t view) const { return planners_[view].geometry(); }
  std::span<const Move> moves(std::size_t view) const { return planners_[view].moves(); }
  Size upright_size() const {
    return Orientation::from_exif(header_.orientation).turned(header_.size);
  }

 private:
  Raster call_function(ViewPlanner& planner, const Raster& image);

  const Recipe* recipe_ = nullptr;
  FileBytes file_;
  ImageHeader header_;
  std::vector<ViewPlanner> planners_;
  std::vector<Program> programs_;
  Scratch<Pixel> decoded_memory_;
  Raster decoded_;
  ViewRenderer renderer_;
};

}  // namespace pinfeed::vision::detail
