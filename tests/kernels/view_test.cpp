#include <filesystem>
#include <random>

#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

using vision::Interpolation;
using vision::detail::GreyAt;

class PlanDraws {
 public:
  int between(int low, int high) { return low + static_cast<int>(random_() % (high - low + 1)); }

  /// A crop within the image, resized to the output.
  ResampleOp training(const JpegHeader& header, int side) {
    const int width = between(header.width / 4 + 1, header.width);
    const int height = between(header.height / 4 + 1, header.height);
    return {.flip_x = between(0, 1) == 1,
            .crop = {between(0, header.width - width), between(0, header.height - height), width,
                     height},
            .resized_width = side,
            .resized_height = side,
            .window = {0, 0, side, side}};
  }

  /// Every option, with crops and windows that reach past the edges or miss the image.
  ResampleOp any(const JpegHeader& header, const ViewFormat& format) {
    const int side = std::max(header.width, header.height);
    ResampleOp plan;
    plan.orientation = static_cast<std::uint8_t>(std::max(between(-3, 8), 1));
    plan.filter = static_cast<Interpolation>(between(0, 1));
    plan.grey = static_cast<GreyAt>(std::max(between(-2, 2), 0));
    plan.flip_x = between(0, 1) == 1;
    plan.flip_y = between(0, 1) == 1;
    plan.crop = {between(-9, side / 2), between(-9, side / 2), between(2, side + 9),
                 between(1, side + 9)};
    plan.resized_width = between(0, 3) == 0 ? plan.crop.width : between(1, 2 * format.width);
    plan.resized_height = between(0, 3) == 0 ? plan.crop.height : between(1, 2 * format.height);
    plan.window = {between(-9, plan.resized_width / 2 + 1),
                   between(-9, plan.resized_height / 2 + 1), format.width, format.height};
    return plan;
  }

 private:
  std::minstd_rand random_{7};
};

void expect_pillows_views(const KernelResult& result, const std::vector<KernelRow>& rows) {
  const auto expected = pillow_views(rows);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    ASSERT_EQ(result.rejections[row], 0U) << "row " << row;
    for (std::size_t view = 0; view < expected[row].size(); ++view) {
      ASSERT_TRUE(same_bytes(result.bytes[row][view], expected[row][view]))
          << "row " << row << ", view " << view;
    }
  }
}

std::vector<KernelRow> rows_with_any_plans(int count, const std::vector<ViewFormat>& formats) {
  PlanDraws draws;
  std::vector<KernelRow> rows(count);
  for (int i = 0; i < count; ++i) {
    rows[i].file = make_jpeg({draws.between(1, 150), draws.between(1, 150),
                              covered_samplings()[i % covered_samplings().size()], 90, i % 4});
    for (const ViewFormat& format : formats) {
      rows[i].plans.push_back(draws.any(header_of(rows[i].file).value(), format));
    }
  }
  return rows;
}

TEST_P(Kernels, ApplyAnyPlanAsPillowDoes) {
  const std::vector formats{rgb_format(45, 38)};
  const std::vector<KernelRow> rows = rows_with_any_plans(600, formats);
  expect_pillows_views(run(rows, formats), rows);
}

TEST_P(Kernels, MakeSeveralViewsOfOneDecode) {
  const std::vector formats{rgb_format(16, 16), rgb_format(130, 97), rgb_format(1, 3)};
  const std::vector<KernelRow> rows = rows_with_any_plans(60, formats);
  expect_pillows_views(run(rows, formats), rows);
}

TEST_P(Kernels, DecodeABatchInRoundsWhenItsScratchIsOverBudget) {
  const std::vector formats{rgb_format(32, 32), rgb_format(20, 9)};
  const std::vector<KernelRow> rows = rows_with_any_plans(40, formats);
  const KernelResult result = run(rows, formats, 300'000);
  EXPECT_GT(result.rounds, 3U);
  expect_pillows_views(result, rows);
}

TEST_P(Kernels, ShrinkAndEnlargeByLargeFactorsAsPillowDoes) {
  const std::string wide = make_jpeg({4000, 300, {3, 2, 2}});
  const std::string tall = make_jpeg({1, 2000, {3, 2, 2}});
  const Rect window{0, 0, 28, 28};
  std::vector<KernelRow> rows;
  for (const Interpolation filter : {Interpolation::bilinear, Interpolation::bicubic}) {
    const auto add = [&](const std::string& file, Rect crop, int width, int height, Rect part) {
      rows.push_back({file,
                      {{.filter = filter,
                        .crop = crop,
                        .resized_width = width,
                        .resized_height = height,
                        .window = part}}});
    };
    add(wide, {0, 0, 4000, 300}, 28, 28, window);
    add(wide, {1999, 150, 2, 1}, 28, 28, window);
    add(tall, {0, 0, 1, 2000}, 32, 64000, {2, 31986, 28, 28});
    add(wide, {5000, 0, 40, 40}, 28, 28, window);
    add(wide, {0, 0, 40, 40}, 28, 28, {-100, 100, 28, 28});
  }
  expect_pillows_views(run(rows, {rgb_format(28, 28)}), rows);
}

TEST_P(Kernels, CropLargePhotosThatShareABatchAsPillowDoes) {
  PlanDraws draws;
  std::vector<KernelRow> rows;
  for (const JpegRecipe& recipe :
       {JpegRecipe{1500, 1000, {}, 98}, JpegRecipe{}, JpegRecipe{1600, 1200, {3, 2, 2}, 98}}) {
    const std::string file = make_jpeg(recipe);
    rows.push_back({file, {draws.training(header_of(file).value(), 64)}});
  }
  expect_pillows_views(run(rows, {rgb_format(64, 64)}), rows);
}

TEST_P(Kernels, CropAndResizeRealPhotosAsPillowDoes) {
  const auto folder = real_data("imagenet-sample");
  if (!folder) GTEST_SKIP() << "no real photos";
  PlanDraws draws;
  std::vector<KernelRow> rows;
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*folder)) {
    if (!entry.is_regular_file()) continue;
    const std::string file = read_file(entry.path());
    const std::optional<JpegHeader> header = header_of(file);
    ASSERT_TRUE(header) << entry.path();
    rows.push_back({file, {draws.training(*header, 224)}});
  }
  ASSERT_FALSE(rows.empty());
  expect_pillows_views(run(rows, {rgb_format(224, 224)}), rows);
}

template <class Element>
Pixels formatted(const Pixels& rgb, const ViewFormat& format) {
  const std::size_t count = rgb.size() / 3;
  std::vector<Element> elements(count * format.channels);
  for (std::size_t i = 0; i < count; ++i) {
    for (int c = 0; c < format.channels; ++c) {
      const auto level = static_cast<float>(rgb[3 * i + c]);
      elements[format.channels_last ? i * format.channels + c : c * count + i] = Element(
          format.dtype == DType::uint8 ? level : (level / 255 - format.mean[c]) / format.std[c]);
    }
  }
  const auto* bytes = reinterpret_cast<const std::uint8_t*>(elements.data());
  return {bytes, bytes + elements.size() * sizeof(Element)};
}

Pixels formatted_as(const Pixels& rgb, const ViewFormat& format) {
  if (format.dtype == DType::uint8) return formatted<std::uint8_t>(rgb, format);
  if (format.dtype == DType::float16) return formatted<float16>(rgb, format);
  if (format.dtype == DType::bfloat16) return formatted<bfloat16>(rgb, format);
  return formatted<float>(rgb, format);
}

TEST_P(Kernels, WriteEveryFormatFromJpegsAndFromFinishedPixelsAlike) {
  KernelRow encoded{make_jpeg({})};
  std::vector<ViewFormat> formats;
  for (const DType dtype : {DType::uint8, DType::float32, DType::float16, DType::bfloat16}) {
    for (const int width : {24, 25, 26, 27}) {
      for (const int variant : {0, 1, 2, 3}) {
        const int channels = variant < 2 ? 3 : 1;
        formats.push_back({"image",
                           width,
                           9,
                           channels,
                           variant % 2 == 1,
                           dtype,
                           {0.485F, 0.456F, 0.406F},
                           {0.229F, 0.224F, 0.225F}});
        encoded.plans.push_back(crop_plan({3, 5, width, 9}));
        if (channels == 1) encoded.plans.back().grey = GreyAt::after_resize;
      }
    }
  }
  const std::vector<Pixels> rgb = pillow_views({encoded})[0];
  KernelRow finished;
  for (std::size_t view = 0; view < formats.size(); ++view) {
    const ViewFormat plain{"", 0, 0, formats[view].channels, true, DType::uint8};
    finished.finished.push_back(formatted_as(rgb[view], plain));
  }

  for (const auto& rows : {std::vector{finished, encoded, finished}, std::vector{finished}}) {
    for (const std::vector<Pixels>& row : run(rows, formats).bytes) {
      for (std::size_t view = 0; view < formats.size(); ++view) {
        ASSERT_TRUE(same_bytes(row[view], formatted_as(rgb[view], formats[view]))) << view;
      }
    }
  }
}

}  // namespace
}  // namespace pinfeed::test
