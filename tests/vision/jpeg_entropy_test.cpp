#include "decode/jpeg/jpeg_entropy.hpp"
#include "damaged_jpegs.hpp"
#include "decode/jpeg/jpeg.hpp"
#include "decode/jpeg/libjpeg_version.hpp"
#include "parts.hpp"

namespace pinfeed::vision::test {
namespace {

struct EntropyTally {
  int decoded = 0;
  int given_up = 0;
};

/// Decodes the whole and some parts with both entropy decoders.
void compare_entropy_decoders(const std::string& path, int parts, EntropyTally& tally) {
  const std::string bytes = read_file(path);
  if (!bytes.starts_with("\xff\xd8")) return;
  const detail::FileBytes file(std::as_bytes(std::span(bytes)));
  detail::Scratch<detail::Pixel> our_memory;
  detail::Scratch<detail::Pixel> their_memory;
  Size size;
  try {
    size = detail::read_image_header(file, {.max_pixels = 10'000'000}).size;
    decode_jpeg_with(detail::JpegEntropy::libjpeg, file, size, {0, 0, 1, 1}, their_memory);
  } catch (const SampleError&) {
    return;
  }
  Rng rng(bytes.size());
  for (int part = 0; part <= parts; ++part) {
    const detail::Rect wanted = part == 0 ? detail::whole_rect(size) : random_part(size, rng);
    const auto ours = decode_jpeg_with(detail::JpegEntropy::ours, file, size, wanted, our_memory);
    ++(ours ? tally.decoded : tally.given_up);
    if (!ours) continue;
    const detail::Picture theirs =
        decode_jpeg_with(detail::JpegEntropy::libjpeg, file, size, wanted, their_memory).value();
    ASSERT_TRUE(agree_in(wanted, *ours, theirs)) << path;
  }
}

EntropyTally compare_entropy_decoders(const Paths& files, int parts) {
  EntropyTally tally;
  for (const std::string& file : files) compare_entropy_decoders(file, parts, tally);
  return tally;
}

TEST(Libjpeg, TellsTheReleaseThatItsHeaderNames) {
  EXPECT_EQ(detail::loaded_libjpeg_turbo(), LIBJPEG_TURBO_VERSION_NUMBER);
}

TEST(Libjpeg, ThatIsNotTheHeadersIsAFaultOfTheBuildAndNotOfASample) {
  try {
    detail::check_libjpeg_accepts(90);
    ADD_FAILURE() << "it was accepted";
  } catch (const SampleError& error) {
    ADD_FAILURE() << error.what();
  } catch (const Error& error) {
    EXPECT_THAT(error.what(), says("jpeglib.h", "expects 90", "Build pinfeed again"));
  }
}

TEST(JpegEntropy, EqualsLibjpegsAndNeverGivesUpOnASoundFile) {
  for (const char* kind : {"jpegs", "odd_jpegs"}) {
    const TempFolder folder;
    const Paths files = make_images(kind, folder);
    const EntropyTally tally = compare_entropy_decoders(files, 20);
    EXPECT_EQ(tally.decoded, 21 * std::ssize(files)) << kind;
    EXPECT_EQ(tally.given_up, 0) << kind;
  }
}

TEST(JpegEntropy, LeavesPillowsPixelsAndVerdictsOnOddFilesSoundOrDamaged) {
  const TempFolder sound;
  const TempFolder folder;
  const Paths files = damaged_jpegs(make_images("odd_jpegs", sound), folder, 4);
  EXPECT_LT(expect_views_equal_pillow(files, {small_crop()}), files.size() * 2 / 3);
}

TEST(JpegEntropy, EqualsLibjpegsAndNeverGivesUpOnRealFiles) {
  for (const char* name : {"imagenet-sample", "images/jpegsuite"}) {
    const auto folder = real_data(name);
    if (!folder) GTEST_SKIP() << "no real images";
    const EntropyTally tally = compare_entropy_decoders(files_below(*folder), 1);
    EXPECT_GT(tally.decoded, 100) << name;
    EXPECT_EQ(tally.given_up, 0) << name;
  }
}

TEST(JpegEntropy, EqualsLibjpegsOnProgressiveFilesOrGivesUpOnDamage) {
  const TempFolder sound;
  const TempFolder folder;
  const Paths files = make_images("progressive_jpegs", sound);
  EXPECT_EQ(compare_entropy_decoders(files, 2).decoded, 3 * std::ssize(files));
  const Paths damaged = damaged_jpegs(files, folder, 12);
  const EntropyTally tally = compare_entropy_decoders(damaged, 1);
  EXPECT_GT(tally.decoded, 30);
  EXPECT_GT(tally.given_up, 30);
  EXPECT_EQ(expect_views_equal_pillow(files, {small_crop()}), 0U);
}

TEST(JpegEntropy, EqualsLibjpegsOrGivesUpOnADamagedFile) {
  const TempFolder sound;
  const TempFolder folder;
  const EntropyTally tally =
      compare_entropy_decoders(damaged_jpegs(make_images("jpegs", sound), folder, 200), 2);
  EXPECT_GT(tally.decoded, 100);
  EXPECT_GT(tally.given_up, 100);
}

}  // namespace
}  // namespace pinfeed::vision::test
