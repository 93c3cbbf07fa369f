#include <fmt/core.h>

#include <filesystem>

#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

std::string describe(const JpegRecipe& r) {
  const Sampling& s = r.sampling;
  return fmt::format("{} x {}, {} components {}x{} {}x{}, quality {}, restart {}, scene {}",
                     r.width, r.height, s.components, s.luma_across, s.luma_down, s.chroma_across,
                     s.chroma_down, r.quality, r.restart_interval, static_cast<int>(r.scene));
}

::testing::AssertionResult equals_libjpeg(const std::optional<Pixels>& pixels,
                                          const std::string& file) {
  if (!pixels) return ::testing::AssertionFailure() << "the kernels rejected the file";
  return same_bytes(*pixels, libjpeg_pixels(file).value());
}

TEST_P(Kernels, DecodeEverySamplingAtSmallAndOddSizesAsLibjpegDoes) {
  for (const Sampling& sampling : covered_samplings()) {
    for (const int width : {1, 2, 3, 4, 5, 6, 8, 15, 16, 17, 34}) {
      for (const int height : {1, 2, 3, 16, 17, 18}) {
        const JpegRecipe recipe{width, height, sampling, 90, 0, false, Scene::noise};
        const std::string file = make_jpeg(recipe);
        ASSERT_TRUE(equals_libjpeg(decode_whole(file), file)) << describe(recipe);
      }
    }
  }
}

TEST_P(Kernels, DecodeEveryQualityAndRestartIntervalAsLibjpegDoes) {
  int turn = 0;
  for (const Sampling& sampling : covered_samplings()) {
    for (const Scene scene : {Scene::photo, Scene::noise, Scene::flat}) {
      for (const int restart_interval : {0, 1, 7, 300}) {
        const int quality = std::array{3, 50, 85, 96, 100}[++turn % 5];
        const JpegRecipe recipe{331,           243,  sampling, quality, restart_interval,
                                turn % 3 == 0, scene};
        const std::string file = make_jpeg(recipe);
        ASSERT_TRUE(equals_libjpeg(decode_whole(file), file)) << describe(recipe);
      }
    }
  }
}

TEST_P(Kernels, DecodeComponentsThatEachHaveTheirOwnCodes) {
  const std::string file =
      make_jpeg({.width = 400, .height = 300, .optimised = true, .three_tables = true});
  EXPECT_EQ(header_of(file).value().table_count, 3);
  EXPECT_TRUE(equals_libjpeg(decode_whole(file), file));
}

TEST_P(Kernels, DecodeComponentsWhoseCodesAreCopiesOfEachOther) {
  for (const JpegRecipe& recipe :
       {JpegRecipe{.copied_tables = true},
        JpegRecipe{.width = 640, .height = 480, .restart_interval = 5, .copied_tables = true}}) {
    const std::string file = make_jpeg(recipe);
    EXPECT_EQ(header_of(file).value().table_count, 1);
    EXPECT_TRUE(equals_libjpeg(decode_whole(file), file));
  }
}

TEST_P(Kernels, DecodeScansOfManyChunks) {
  const Sampling halved{3, 2, 2};
  for (const JpegRecipe& recipe :
       {JpegRecipe{2000, 1500, halved, 95}, JpegRecipe{1200, 900, halved, 95, 75},
        JpegRecipe{2400, 1400, {}, 95, 0, true, Scene::flat}, JpegRecipe{65500, 3, halved},
        JpegRecipe{3, 65500, halved}}) {
    const std::string file = make_jpeg(recipe);
    EXPECT_TRUE(equals_libjpeg(decode_whole(file), file)) << describe(recipe);
  }
}

TEST_P(Kernels, DecodeLongBlankStretches) {
  for (const Sampling& sampling : {Sampling{1}, Sampling{}, Sampling{3, 2, 2}}) {
    for (const bool optimised : {false, true}) {
      const JpegRecipe recipe{1200, 1000, sampling, 92, 0, optimised, Scene::page};
      const std::string file = make_jpeg(recipe);
      EXPECT_TRUE(equals_libjpeg(decode_whole(file), file)) << describe(recipe);
    }
  }
}

TEST_P(Kernels, DecodeAScanThatEndsAnywhereNearTheEndOfAChunk) {
  // A comment moves the scan against the 16-byte grid, and the heights step its length past 32 KiB.
  for (int height = 2480; height < 2660; height += 8) {
    const std::string plain = make_jpeg({8, height, {1}, 100, 0, false, Scene::noise});
    for (char length = 2; length < 18; ++length) {
      const std::string comment =
          std::string("\xFF\xFE") + '\0' + length + std::string(length - 2, 'c');
      const std::string file = std::string(plain).insert(2, comment);
      ASSERT_TRUE(equals_libjpeg(decode_whole(file), file)) << file.size() << " bytes";
    }
  }
}

TEST_P(Kernels, DecodeFilesWithFillBytesOrDataBehindTheirEnd) {
  const std::string plain = make_jpeg({});
  const std::string filled = std::string(plain).insert(plain.size() - 2, "\xFF\xFF");
  const std::string two_pictures =
      std::string(plain).insert(2, std::string("\xFF\xE2\0\6MPF\0", 8)) + make_jpeg({.width = 9});
  for (const std::string& file : {filled, plain + std::string(100, '\0'), two_pictures}) {
    EXPECT_TRUE(equals_libjpeg(decode_whole(file), plain));
  }
}

TEST_P(Kernels, DecodeTheRealFilesThatTheyCoverAsLibjpegDoes) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  int covered = 0;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*folder)) {
    const std::string file = entry.is_regular_file() ? read_file(entry.path()) : "";
    if (!header_of(file)) continue;
    ++covered;
    const std::optional<Pixels> pixels = decode_whole(file);
    if (libjpeg_pixels(file)) {
      EXPECT_TRUE(equals_libjpeg(pixels, file)) << entry.path();
    } else {
      EXPECT_FALSE(pixels) << entry.path();
    }
  }
  EXPECT_GE(covered, 50);
}

}  // namespace
}  // namespace pinfeed::test
