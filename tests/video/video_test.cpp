// What only C++ has. tests/python/video compares the codecs and containers with PyAV.

#include <fmt/core.h>
#include <malloc.h>

#include <pinfeed/data_loader.hpp>
#include <pinfeed/video.hpp>

#include "clips/workers_share.hpp"
#include "decode/convert_row.hpp"
#include "index/video.hpp"
#include "support/errors.hpp"
#include "support/files.hpp"

namespace pinfeed::video {
namespace {

/// Uncompressed and of full range, so that all of frame i has the level i.
std::string grey_video(int frames, int side) {
  std::string file = fmt::format("YUV4MPEG2 W{0} H{0} F25:1 Ip C420jpeg XCOLORRANGE=FULL\n", side);
  const auto pixels = static_cast<std::size_t>(side) * side;
  for (int frame = 0; frame < frames; ++frame)
    file +=
        "FRAME\n" + std::string(pixels, static_cast<char>(frame)) + std::string(pixels / 2, '\x80');
  return file;
}

class Videos : public testing::Test {
 protected:
  void SetUp() override {
    try {
      detail::ffmpeg();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  test::TempFolder folder_;
  std::string path_ = folder_.write("a/0.mp4", grey_video(30, 4));
};

TEST_F(Videos, GiveTheirFramesInAnyOrder) {
  const std::vector<std::int64_t> indices{20, 0, 7, 7, -1};
  std::vector<std::uint8_t> expected;
  for (const std::uint8_t level : {20, 0, 7, 7, 29}) expected.insert(expected.end(), 48, level);
  EXPECT_EQ(read_frames(path_, indices).pixels, expected);
  EXPECT_DOUBLE_EQ(read_info(path_).seconds.at(25), 1);
  EXPECT_THAT(
      test::error_of<SampleError>([&] { read_frames(path_, std::array{std::int64_t{30}}); }),
      test::says(path_, "no frame 30 among its 30"));
}

TEST_F(Videos, GiveAFunctionTheSameDrawsForEachFrameOfAClip) {
  const vision::Apply add{
      [](vision::Image& image, Rng& rng) { image.pixels[0] += 1 + rng.below(200); }};
  const VideoFolder clips(
      folder_.path(), {.frames = 3, .stride = 2, .clips_per_video = 8},
      {.steps = {vision::CenterCrop{2}, add, vision::CenterCrop{2}}, .dtype = DType::uint8});
  DataLoader loader(clips, {.batch_size = 8, .num_workers = 1});
  const Batch batch = loader.epoch(0).next().value();
  ASSERT_EQ(batch["video"].shape(), (Shape{8, 3, 3, 2, 2}));
  const auto pixels = batch["video"].host<std::uint8_t>();
  const auto numbers = batch["frame_indices"].host<std::int64_t>();
  for (std::size_t frame = 0; frame < numbers.size(); ++frame) {
    const std::size_t first = frame / 3 * 3;
    EXPECT_EQ(pixels[12 * frame + 1], numbers[frame]);
    EXPECT_GT(pixels[12 * frame], numbers[frame]);
    EXPECT_EQ(pixels[12 * frame] - numbers[frame], pixels[12 * first] - numbers[first]);
  }
}

TEST_F(Videos, AreForgottenOnceTheirIndexesFillTheCache) {
  std::string file = grey_video(30'000, 2);
  const auto open_another = [&file] {
    ++file.back();
    return detail::Video::in_memory(file).index().frames.size();
  };
  // Each index has 1.2 MB.
  for (int number = 0; number < 28; ++number) ASSERT_EQ(open_another(), 30'000);
  const auto heap_bytes = [] { return mallinfo2().uordblks + mallinfo2().hblkhd; };
  const std::size_t before = heap_bytes();
  for (int number = 0; number < 8; ++number) open_another();
  EXPECT_LT(heap_bytes(), before + 1'000'000);
}

/// The part of the cheap and of the dear videos that a worker takes, of an even mix.
std::array<double, 2> parts_taken(double lead) {
  constexpr int kClips = 2000;
  detail::WorkersShare share;
  Rng rng(0);
  std::array<double, 2> parts{};
  for (int clip = 0; clip < 2 * kClips; ++clip) {
    const int kind = clip % 2;
    if (share.takes({256, 340}, 2000 + 3000 * kind, lead, rng.uniform()))
      parts.at(kind) += 1.0 / kClips;
  }
  return parts;
}

TEST(WorkersShare, GrowsWithTheLeadAndTakesTheCheapestVideosFirst) {
  using testing::DoubleNear;
  EXPECT_THAT(parts_taken(0.3), testing::ElementsAre(0, 0));
  EXPECT_THAT(parts_taken(0.52), testing::ElementsAre(DoubleNear(0.5, 0.1), 0));
  EXPECT_THAT(parts_taken(0.77), testing::ElementsAre(DoubleNear(1, 0.01), DoubleNear(0.5, 0.1)));
  EXPECT_THAT(parts_taken(0.95), testing::Each(DoubleNear(1, 0.01)));
}

TEST(ConvertRow, GivesTheKernelsPixelsAtEveryWidth) {
  const detail::ColourMatrix matrix{16, 9539, 13752, -1535, -5328, 17545};
  Rng rng(0);
  for (int width = 1; width < 300; ++width) {
    const auto plane = [&](int count) {
      std::vector<std::uint8_t> levels(count);
      for (std::uint8_t& level : levels) level = static_cast<std::uint8_t>(rng());
      return levels;
    };
    const auto y = plane(width);
    const auto u = plane((width + 1) / 2);
    const auto v = plane((width + 1) / 2);
    std::vector<detail::Pixel> row(width);
    detail::convert_row({y.data(), u.data(), v.data()}, matrix, width, row.data());
    for (int x = 0; x < width; ++x) ASSERT_EQ(row[x], matrix.pixel(y[x], u[x / 2], v[x / 2]));
  }
}

}  // namespace
}  // namespace pinfeed::video
