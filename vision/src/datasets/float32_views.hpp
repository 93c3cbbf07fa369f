#pragma once

#include <memory>

#include <pinfeed/dataset.hpp>

#include "datasets/recipe.hpp"

namespace pinfeed::vision::detail {

/// The recipe with float32 in each view that LoaderInfo::wants_float32 asks for.
inline std::shared_ptr<const Recipe> with_float32_where_wanted(const Recipe& recipe,
                                                               const LoaderInfo& loader) {
  auto changed = std::make_shared<Recipe>(recipe);
  for (std::size_t view = 0; view < changed->formats.size(); ++view) {
    ViewFormat& format = changed->formats[view];
    if (!loader.wants_float32(format.as_field(), format.channels_last)) continue;
    format.dtype = DType::float32;
    changed->views[view].levels = format.levels();
  }
  return changed;
}

}  // namespace pinfeed::vision::detail
