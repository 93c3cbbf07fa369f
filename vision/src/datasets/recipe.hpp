#pragma once

#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include <pinfeed/vision/transform.hpp>

#include "program/orientation.hpp"
#include "steps/view_drawer.hpp"
#include "table/image_stage.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::detail {
class SpareShare;
}

namespace pinfeed::vision::detail {

/// An ImagePipeline's transforms, checked and ready to run. It never changes.
struct Recipe {
  struct View {
    std::vector<Step> steps;
    DrawOptions options;
    /// ViewFormat::levels().
    std::vector<std::byte> levels;
    /// Empty unless the geometry is recorded.
    std::string crop_field;
    std::string flip_field;
    /// Empty unless its format varies.
    std::string sizes_field;
  };

  Recipe(std::vector<Transform> transforms, const DecodeOptions& decode_options);

  /// Null unless that is its first step.
  const Mosaic* mosaic() const;
  /// While a loader prepares its copy. `wants` is as LoaderInfo::wants_float32.
  void offer_float32(const std::function<bool(const Field&, bool)>& wants);

  std::vector<View> views;
  /// One for each view.
  std::vector<ViewFormat> formats;
  DecodeOptions options;
  gpu::TableFields table_fields;
  /// False if a user's function needs the pixels on the host.
  bool may_offload = true;
  bool may_flip = false;
  /// Of the loader that it was prepared for, if that has one.
  std::shared_ptr<const pinfeed::detail::SpareShare> spare_share;
};

/// Takes one image after another through a recipe, in memory that it uses again.
class RecipeRun {
 public:
  /// Reads the header and makes each view's draws. `file` must stay valid.
  void draw(const Recipe& recipe, FileBytes file, Rng rng) {
    draw(recipe, file, read_image_header(file, recipe.options), rng);
  }
  /// With a header that is known.
  void draw(const Recipe& recipe, FileBytes file, const ImageHeader& header, Rng rng);
  /// For a recipe that has a mosaic.
  void draw_after_mosaic(const Recipe& recipe, Rng rng);

  /// Starts a table in which program n is view n. A user's functions run now, on the CPU.
  TableWriter& start_table(const Decoder& decoder, std::string_view name = {});
  /// The same, with a tensor for each view.
  TableWriter& place_views(const Decoder& decoder, std::string_view name = {});
  /// Adds the view's program and tensor to a table that holds the mosaic's two halves.
  void place_after_mosaic(std::array<std::int32_t, 2> halves) {
    place(0, table_.add_program(drawers_[0].program(), Input::program(halves[0]), halves[1]));
  }

  TableWriter& table() noexcept { return table_; }

  /// Complete once there is a table, or if the recipe may_offload.
  const ViewDrawer& view(std::size_t number) const { return drawers_[number]; }
  Size upright_size() const {
    return Orientation::from_exif(header_.orientation).turned(header_.size);
  }

 private:
  void place(std::size_t view, std::int32_t program);
  void run_functions(Route route);
  static HeldPicture call_function(ViewDrawer& drawer, const Picture& image);

  const Recipe* recipe_ = nullptr;
  FileBytes file_;
  ImageHeader header_;
  std::vector<ViewDrawer> drawers_;
  /// What the functions have left.
  std::vector<HeldPicture> finished_;
  TableWriter table_;
};

/// A whole view. The caller adds the program, the tensor and the place in it.
Placement place_view(TableWriter& table, const ViewFormat& format, Size size, Extent levels,
                     std::span<const Erasure> erasures);

}  // namespace pinfeed::vision::detail
