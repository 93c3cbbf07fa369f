#include <hwy/targets.h>

#include <cmath>
#include <cstring>
#include <numeric>

#include "reference.hpp"
#include "render/cpu/operation_loops.hpp"

namespace pinfeed::vision::test {
namespace {

using detail::Operation;
using detail::Picture;
using detail::Pixel;

void expect_as_plain_arithmetic(const Operation& operation, const Picture& in) {
  detail::Scratch<Pixel> memory;
  const Image plain = detail::to_image(
      detail::run_operation(operation, in, {}, nullptr, memory, detail::Loops::plain), 3);
  for (const std::int64_t targets : std::array<std::int64_t, 2>{HWY_STATIC_TARGET, 0}) {
    hwy::SetSupportedTargetsForTest(targets);
    // So that a pixel which is left out does not keep the right value.
    const std::size_t count = plain.pixels.size() / 3;
    std::memset(memory.take(count), 77, count * sizeof(Pixel));
    const Image fast =
        detail::to_image(detail::run_operation(operation, in, {}, nullptr, memory), 3);
    EXPECT_TRUE(fast.pixels == plain.pixels)
        << "operation " << operation.index() << " on " << in.size.width << " x " << in.size.height
        << ", targets " << targets;
  }
}

std::vector<Operation> operations_with_vectors(Size size, Rng& rng) {
  std::vector<Operation> all{detail::HueOp{static_cast<int>(rng.below(256))}};
  for (const float factor : {0.0F, 1.0F, 2 * rng.uniform(), float{detail::kMaxFactor}}) {
    all.insert(all.end(), {detail::BrightnessOp{factor}, detail::ContrastOp{factor},
                           detail::SaturationOp{factor}, detail::SharpnessOp{factor}});
  }
  detail::NearestWarpOp nearest{{size.height + 1, size.width + 2}, {}, 0x10203};
  for (std::uint32_t& number : nearest.m)
    number = static_cast<std::uint32_t>(rng.below(150'000) - 50'000);
  all.emplace_back(nearest);
  for (const bool flag : {false, true}) {
    for (const float sigma : {0.1F, 0.1F + 4 * rng.uniform(), 100.0F}) {
      all.emplace_back(detail::BoxBlurOp::for_sigma(sigma, flag));
    }
    const double a = rng.uniform(-3, 3);
    for (const detail::Affine& map :
         {detail::Affine{1, a / 9, 0, 0, 1, 0},
          {1, 0, 0, a / 9, 1, 0},
          {1, 0, a, 0, 1, -1},
          {std::cos(a), std::sin(a), 9, -std::sin(a), std::cos(a), 5}}) {
      all.emplace_back(
          detail::FilteredWarpOp{{size.height + 1, size.width + 2}, map, flag, 0x10203});
    }
  }
  return all;
}

TEST(VectorOperations, EqualThePlainArithmeticAtEveryWidth) {
  Rng rng(3);
  for (int width = 1; width <= 300; width += width < 40 ? 1 : 130) {
    const Size size(1 + width % 5 * 4, width);
    // Rows with gaps between them, and a fourth byte that must not count.
    const int stride = width + 3;
    std::vector<Pixel> pixels(detail::pixel_count({size.height, stride}) - 3);
    for (Pixel& pixel : pixels) pixel = width % 7 == 0 ? ~0U : static_cast<Pixel>(rng());
    for (const Operation& operation : operations_with_vectors(size, rng)) {
      expect_as_plain_arithmetic(operation,
                                 {pixels.data(), stride, detail::whole_rect(size), size});
    }
  }
}

TEST(VectorOperations, ShiftTheHueOfEveryColourAsThePlainArithmeticDoes) {
  const Size size(256, 1024);
  std::vector<Pixel> pixels(detail::pixel_count(size));
  for (int part = 0; part < 64; ++part) {
    std::iota(pixels.begin(), pixels.end(), static_cast<Pixel>(part * pixels.size()));
    expect_as_plain_arithmetic(detail::HueOp{part * 37 % 256},
                               {pixels.data(), size.width, detail::whole_rect(size), size});
  }
}

}  // namespace
}  // namespace pinfeed::vision::test
