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

void expect_as_plain_arithmetic(const Operation& operation, const Picture& in,
                                const Picture& other = {}, const std::int32_t* tables = nullptr) {
  detail::Scratch<Pixel> memory;
  const Image plain = detail::to_image(
      detail::run_operation(operation, in, other, tables, memory, detail::Loops::plain), 3);
  for (const std::int64_t targets : std::array<std::int64_t, 2>{HWY_STATIC_TARGET, 0}) {
    hwy::SetSupportedTargetsForTest(targets);
    // So that a pixel which is left out does not keep the right value.
    const std::size_t count = plain.pixels.size() / 3;
    std::memset(memory.take(count), 77, count * sizeof(Pixel));
    const Image fast =
        detail::to_image(detail::run_operation(operation, in, other, tables, memory), 3);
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

TEST(VectorOperations, EqualThePlainArithmeticOnFloatPlanes) {
  using Map = detail::FloatMapOp::Kind;
  using Filter = detail::FloatFilterOp::Kind;
  Rng rng(4);
  std::array<std::int32_t, 5 + 256> weights{};
  for (std::int32_t& bits : weights) bits = std::bit_cast<std::int32_t>(rng.uniform() - 0.3F);
  for (int width = 1; width <= 300; width += width < 40 ? 1 : 130) {
    const Size size(6, width);
    const Size half(3, width);
    const int stride = width + 3;
    std::vector<Pixel> pixels(detail::pixel_count({size.height, stride}));
    // Equal values, halves, and any bits at all.
    for (Pixel& pixel : pixels) {
      const float value = width % 3 == 0 ? static_cast<float>(rng.below(6)) / 2 : rng.uniform();
      pixel = width % 3 == 1 ? static_cast<Pixel>(rng()) : detail::pack_float(value);
    }
    const auto plane = [&](int first, Size part) {
      return Picture{&pixels[first], stride, detail::whole_rect(part), part};
    };
    const auto expect = [&](const Operation& operation, Size other) {
      expect_as_plain_arithmetic(operation, plane(0, size), plane(2, other), weights.data());
    };
    for (const Map kind : {Map::linear, Map::clamp, Map::solarize, Map::round, Map::level})
      expect(detail::FloatMapOp{kind, 0.5F, 0.9F}, size);
    for (const Size other : {size, Size(1)}) expect(detail::FloatSumOp{1.3F, -0.3F}, other);
    for (const int channel : {0, 1, 2})
      expect(detail::FloatHueOp{half, channel, rng.uniform() - 0.5F}, half);
    for (const Filter kind : {Filter::narrow, Filter::antialiased, Filter::area}) {
      expect(detail::FloatFilterOp{half, true, kind, width % 2 == 0, 2, 0.5F}, size);
      const Size narrow(size.height, 1 + width * 2 / 3);
      const float scale = static_cast<float>(width) / static_cast<float>(narrow.width);
      expect(detail::FloatFilterOp{narrow, false, kind, width % 2 == 0, scale, (scale - 1) / 2},
             size);
    }
    expect(detail::SwizzleOp{{2, 0, 0}}, size);
    expect(detail::LookUpOp{5}, size);
    for (const bool flag : {false, true}) {
      expect(detail::FloatFilterOp{size, flag, Filter::listed, false, 1, 0, 2}, size);
      expect(detail::TorchWarpOp{half, {0.03F, 0.01F, 0.1F, -0.02F, 0.3F, 0}, flag, flag, flag, 9},
             size);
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
