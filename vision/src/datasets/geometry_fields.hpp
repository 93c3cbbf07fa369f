#pragma once

#include <algorithm>
#include <array>

#include "datasets/recipe.hpp"

// The fields that tell each view's size, and which part of the image it shows.

namespace pinfeed::vision::detail {

inline void add_geometry_fields(const Recipe& recipe, Schema& schema) {
  for (const Recipe::View& view : recipe.views) {
    if (!view.sizes_field.empty()) schema.push_back({view.sizes_field, DType::int64, {2}});
    if (view.crop_field.empty()) continue;
    schema.push_back({view.crop_field, DType::float32, {4}});
    schema.push_back({view.flip_field, DType::boolean, {2}});
  }
}

inline void record_geometry(const Recipe& recipe, const RecipeRun& run, Sample& out) {
  for (std::size_t i = 0; i < recipe.views.size(); ++i) {
    const Recipe::View& view = recipe.views[i];
    if (!view.sizes_field.empty()) {
      const auto [height, width] = run.view(i).size();
      std::ranges::copy(std::array{height, width},
                        out.field<std::int64_t>(view.sizes_field).begin());
    }
    if (view.crop_field.empty()) continue;
    const ViewGeometry& kept = run.view(i).geometry();
    std::ranges::transform(std::array{kept.left, kept.top, kept.width, kept.height},
                           out.field<float>(view.crop_field).begin(),
                           [](double value) { return static_cast<float>(value); });
    std::ranges::copy(std::array{kept.flip_x, kept.flip_y},
                      out.field<bool>(view.flip_field).begin());
  }
}

}  // namespace pinfeed::vision::detail
