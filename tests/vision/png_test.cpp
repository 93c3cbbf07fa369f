#include <gtest/gtest.h>

#include <pinfeed/error.hpp>
#include <pinfeed/vision/annotations.hpp>

#include "decode/png/png_rows.hpp"
#include "kernels/png_files.hpp"

namespace pinfeed::vision {
namespace {

using pinfeed::test::draw_png_spec;
using pinfeed::test::libpng_pixels;
using pinfeed::test::MadePng;
using pinfeed::test::make_png;
using pinfeed::test::PngColour;
using pinfeed::test::PngSpec;

std::optional<std::vector<std::uint8_t>> our_png_pixels(const std::string& file) try {
  return decode_image(std::as_bytes(std::span(file))).pixels;
} catch (const SampleError&) {
  return std::nullopt;
}

TEST(Png, EveryKindGivesThePixelsThatItWasMadeOfInAnyCrop) {
  Rng rng(1);
  for (int round = 0; round < 400; ++round) {
    SCOPED_TRACE(round);
    const MadePng png = make_png(draw_png_spec(rng, round % 8 == 0 ? 200 : 40));
    const std::string file = png.file();
    const detail::FileBytes bytes(file);
    ASSERT_TRUE(detail::PngRows::inflate(bytes));
    ASSERT_TRUE(our_png_pixels(file) == png.pixels);
    ASSERT_TRUE(libpng_pixels(file) == png.pixels);

    const auto below = [&](int count) { return static_cast<int>(rng() % count); };
    detail::Rect crop{below(png.spec.width), below(png.spec.height)};
    crop.width = 1 + below(png.spec.width - crop.x);
    crop.height = 1 + below(png.spec.height - crop.y);
    detail::Scratch<detail::Pixel> memory;
    const detail::Picture part =
        detail::kPngCodec.decode(bytes, detail::read_image_header(bytes, {}), crop, memory);
    for (int y = crop.y; y < crop.y + crop.height; ++y) {
      for (int x = crop.x; x < crop.x + crop.width; ++x) {
        const std::uint8_t* rgb = &png.pixels[std::size_t{3} * (y * png.spec.width + x)];
        ASSERT_EQ(*part.at(x, y) & 0xffffff, detail::rgb_pixel(rgb[0], rgb[1], rgb[2]));
      }
    }
  }
}

TEST(Png, AMaskGivesTheIndicesThatItWasMadeOf) {
  for (const int bits : {1, 2, 4, 8}) {
    const MadePng png = make_png({203, 40, PngColour::palette, bits, PngSpec::Content::patches});
    const std::string file = png.file();
    EXPECT_TRUE(
        std::ranges::equal(decode_mask(std::as_bytes(std::span(file))).pixels, png.samples));
  }
}

TEST(Png, ADamagedFileIsAcceptedOrRefusedAsByLibpng) {
  Rng rng(2);
  int accepted = 0;
  for (int round = 0; round < 3000; ++round) {
    const std::string file = damaged_png(make_png(draw_png_spec(rng, 24)), rng);
    const auto expected = libpng_pixels(file);
    ASSERT_TRUE(our_png_pixels(file) == expected) << round;
    accepted += expected ? 1 : 0;
  }
  EXPECT_GT(accepted, 300);
  EXPECT_LT(accepted, 2000);
}

TEST(Png, AMatchFromBeyondTheWindowThatTheHeaderNamesIsRefused) {
  MadePng png =
      make_png({.width = 200, .height = 2, .content = PngSpec::Content::noise, .filter = 0});
  png.rows = png.rows.substr(0, 601) + png.rows.substr(0, 601);
  png.compress();
  ASSERT_TRUE(our_png_pixels(png.file()));
  png.stream.replace(0, 2, "\x08\x1d");
  EXPECT_FALSE(our_png_pixels(png.file()));
}

}  // namespace
}  // namespace pinfeed::vision
