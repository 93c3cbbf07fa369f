#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <vector>

#include "jpeg/jpeg_header.hpp"
#include "steps/recipe.hpp"

// How a worker hands any image to a GPU. It always writes a plan, which is plain data: a PlanHeader
// and each view's Program. With it goes the encoded file, or else the views' finished pixels.

namespace pinfeed::vision::detail::gpu {

/// The GPU, or the reason for the CPU. In the order of kDecodeCounts.
enum class Route : std::uint32_t { gpu, format, progressive, chain, rejected, setting };

struct alignas(8) PlanHeader {
  Route route = Route::gpu;
  /// For the route `gpu`.
  JpegHeader jpeg{};
};

/// For an image that has been planned with a recipe that may_offload.
PlanHeader choose_route(RecipeRun& run, std::span<const std::byte> file);

std::size_t plan_bytes(std::span<const Program> programs);
/// `plan` is aligned to 8 bytes.
void pack_plan(const PlanHeader& header, std::span<const Program> programs,
               std::span<std::byte> plan);
/// The programs point into `plan`.
PlanHeader unpack_plan(std::span<const std::byte> plan, std::vector<Program>& programs);

/// Gives memory of the size asked for.
using Room = std::function<std::span<std::byte>(std::size_t size_bytes)>;

/// Renders a decoded image on the CPU: one view after the other, each as height, width, channels.
void render_pixels(const Recipe& recipe, RecipeRun& run, std::span<std::byte> pixels);
std::size_t pixel_bytes(std::span<const ViewFormat> views);

/// The same for a file that the kernels rejected, from its plan alone, whose route it then changes.
/// Throws SampleError.
void repair_image(std::span<const std::byte> file, std::span<std::byte> plan, const Room& pixels);

}  // namespace pinfeed::vision::detail::gpu
