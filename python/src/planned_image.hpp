#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <vector>

#include "bindings.hpp"
#include "steps/recipe.hpp"

namespace pinfeed::python {

inline std::span<const std::byte> span_of(const nb::bytes& bytes) {
  return {static_cast<const std::byte*>(bytes.data()), bytes.size()};
}

/// An image whose draws are made. It owns its bytes, since a shuffle buffer outlives a slot.
struct PlannedImage {
  std::shared_ptr<const vision::detail::Recipe> recipe;
  /// The recipe's, from pack_formats(). Images for which they are equal can share a stage.
  nb::bytes formats;
  /// For messages. It may be empty.
  nb::bytes name;
  /// Tells it from other images and from other draws, without its pixels.
  std::uint64_t mark = 0;
  /// As in image_plan.hpp: the plan, and either the file or the pixels.
  std::vector<std::byte> plan{};
  nb::bytes file{"", 0};
  std::vector<std::byte> pixels{};
};

}  // namespace pinfeed::python
