// timm's strings such as "rand-m9-mstd0.5-inc1". One that is accepted must run on an image.
// library: vision

#include "datasets/recipe.hpp"
#include "harness.hpp"

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace pinfeed;
  return fuzz::accept_or_refuse(data, size, [](std::string_view config) {
    constexpr std::string_view kImage = "P6 2 2 255 abcdefghijkl";
    const vision::Transform transform{
        .steps = {vision::ResizeTo{{8, 8}}, vision::TimmRandAugment{std::string(config)}}};
    const vision::detail::Recipe recipe({transform}, {});
    vision::detail::RecipeRun run;
    for (std::uint64_t seed = 0; seed < 4; ++seed) {
      run.draw(recipe, vision::detail::FileBytes(kImage), Rng(seed + 4 * config.size()));
      fuzz::require(run.view(0).program().size == vision::Size(8, 8), "augmenting keeps the size");
      std::array<float, std::size_t{3} * 8 * 8> image{};
      run.place_views({}).render(std::array{reinterpret_cast<std::byte*>(image.data())});
    }
  });
}
