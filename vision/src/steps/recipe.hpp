#pragma once

#include <cstddef>
#include <string>
#include <vector>

#include <pinfeed/vision/transform.hpp>

#include "cpu/field_writer.hpp"
#include "cpu/view_renderer.hpp"
#include "formats/codec.hpp"
#include "steps/view_planner.hpp"

namespace pinfeed::vision::detail {

/// An ImagePipeline's transforms, checked and ready to run. It never changes.
struct Recipe {
  struct View {
    std::vector<Step> steps;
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
  /// False if a user's function needs the pixels on the host.
  bool may_offload = true;
};

/// Takes one image after another through a recipe, in memory that it uses again.
class RecipeRun {
 public:
  /// Reads the header and makes the draws of each view's first pass. `file` must stay valid.
  void plan(const Recipe& recipe, FileBytes file, Rng rng);

  /// Whether the file is a JPEG, and the plans() are all that there is to do.
  bool suits_gpu() const noexcept;
  std::span<const ViewPlan> plans() const noexcept { return plans_; }

  /// Decodes what the plans read.
  void decode();
  /// The view's finished pixels, valid until the next call.
  Raster render(std::size_t view);
  /// Complete after render(), or if it suits_gpu().
  const ViewGeometry& geometry(std::size_t view) const { return planners_[view].geometry(); }

 private:
  Raster apply(const Apply& step, const Raster& image, ViewPlanner& planner);

  const Recipe* recipe_ = nullptr;
  FileBytes file_;
  ImageHeader header_;
  std::vector<ViewPlanner> planners_;
  std::vector<ViewPlan> plans_;
  Scratch<Pixel> decoded_memory_;
  Raster decoded_;
  ViewRenderer renderer_;
};

}  // namespace pinfeed::vision::detail
