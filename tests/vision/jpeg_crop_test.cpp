#include "damaged_jpegs.hpp"
#include "decode/codec.hpp"
#include "parts.hpp"

namespace pinfeed::vision::test {
namespace {

void expect_parts_equal_the_whole(const std::string& path, int parts) {
  const std::string bytes = read_file(path);
  const detail::FileBytes file(std::as_bytes(std::span(bytes)));
  detail::Scratch<detail::Pixel> whole_memory;
  detail::Scratch<detail::Pixel> part_memory;
  const detail::ImageHeader header = detail::read_image_header(file, {});
  const detail::Picture whole =
      header.codec->decode(file, header, detail::whole_rect(header.size), whole_memory);
  Rng rng(bytes.size());
  for (int i = 0; i < parts; ++i) {
    const detail::Rect wanted = random_part(header.size, rng);
    const detail::Picture part = header.codec->decode(file, header, wanted, part_memory);
    ASSERT_TRUE(agree_in(wanted, part, whole)) << path;
  }
}

TEST(JpegCrop, EqualsThatPartOfAWholeDecode) {
  const TempFolder folder;
  for (const std::string& file : make_images("jpegs", folder)) {
    expect_parts_equal_the_whole(file, 300);
  }
}

TEST(JpegCrop, EqualsThatPartOfAWholeDecodeForEveryRealKind) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  int tried = 0;
  for (const std::string& file : files_below(*folder)) {
    if (!read_file(file).starts_with("\xff\xd8")) continue;
    try {
      expect_parts_equal_the_whole(file, 20);
      ++tried;
    } catch (const SampleError&) {
      EXPECT_THROW(read_image(file), SampleError);
    }
  }
  EXPECT_GT(tried, 100);
}

TEST(JpegCrop, HoldsLittleMoreThanWasAskedFor) {
  const TempFolder folder;
  write_jpeg(folder.path() / "a.jpg", textured_image(640, 480));
  const std::string bytes = read_file(folder.path() / "a.jpg");
  const detail::FileBytes file(std::as_bytes(std::span(bytes)));
  const detail::ImageHeader header = detail::read_image_header(file, {});
  detail::Scratch<detail::Pixel> memory;
  const detail::Rect held = header.codec->decode(file, header, {300, 200, 50, 40}, memory).held;
  EXPECT_EQ(held.height, 40);
  EXPECT_LT(held.width, 100);
}

TEST(DamagedJpeg, IsAcceptedOrRefusedAsByPillowWhateverTheCrop) {
  const TempFolder sound;
  const TempFolder folder;
  const Paths files = damaged_jpegs(make_images("jpegs", sound), folder, 150);
  const std::size_t refused = expect_views_equal_pillow(files, {small_crop()});
  EXPECT_GT(refused, files.size() / 20);
  EXPECT_LT(refused, files.size() / 2);
}

TEST(DamagedJpeg, IsTreatedAsByPillowInRealPhotos) {
  const auto photos = real_data("imagenet-sample");
  const auto kinds = real_data("images/jpegsuite/baseline");
  if (!photos || !kinds) GTEST_SKIP() << "no real images";
  Paths sound = files_below(*photos);
  sound.resize(8);
  sound.push_back(*kinds / "32x32x8_restarts.jpg");
  sound.push_back(*kinds / "32x32x8_ycbcr.jpg");
  const TempFolder folder;
  EXPECT_GT(expect_views_equal_pillow(damaged_jpegs(sound, folder, 20), {small_crop()}), 20U);
}

}  // namespace
}  // namespace pinfeed::vision::test
