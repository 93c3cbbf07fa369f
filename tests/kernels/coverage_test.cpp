#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"

namespace pinfeed::test {
namespace {

std::string with_segment(std::string file, char marker, const std::string& body) {
  return file.insert(2,
                     std::string{'\xFF', marker, '\0', static_cast<char>(body.size() + 2)} + body);
}

TEST(KernelCoverage, LeavesOtherKindsOfJpegToTheCpu) {
  EXPECT_TRUE(header_of(make_jpeg({})));
  EXPECT_FALSE(header_of(make_jpeg({.progressive = true})));
  EXPECT_FALSE(header_of(make_jpeg({.rgb = true})));
  EXPECT_FALSE(header_of(make_jpeg({.sampling = {3, 4, 1}})));
  EXPECT_FALSE(header_of(make_jpeg({.sampling = {3, 1, 1, 2, 1}})));
  EXPECT_FALSE(header_of("\x89PNG\r\n\x1A\n"));
}

TEST(KernelCoverage, GuessesTheColourSpaceAsLibjpegDoes) {
  const std::string jfif = make_jpeg({});
  const std::string bare = std::string(jfif).erase(2, 18);
  const auto adobe = [](const std::string& file, char transform) {
    return with_segment(file, '\xEE', std::string("Adobe\0d\0\0\0\0", 11) + transform);
  };
  EXPECT_TRUE(header_of(bare));
  EXPECT_TRUE(header_of(adobe(bare, 1)));
  EXPECT_FALSE(header_of(adobe(bare, 0)));
  EXPECT_TRUE(header_of(adobe(jfif, 0)));
}

TEST(KernelCoverage, LeavesAFileThatIsCutAnywhereToTheCpu) {
  const std::string file = make_jpeg({});
  for (std::size_t size = 0; size < file.size(); ++size) {
    ASSERT_FALSE(header_of(file.substr(0, size))) << size;
  }
}

TEST(KernelCoverage, LeavesSegmentsThatPillowRefusesToTheCpu) {
  const std::string file = make_jpeg({});
  EXPECT_FALSE(header_of(with_segment(file, '\xE0', "JFIF")));
  EXPECT_FALSE(header_of(with_segment(file, '\xEE', "Adobe")));
  EXPECT_FALSE(header_of(with_segment(file, '\xE2', std::string("ICC_PROFILE\0", 12))));
}

TEST(KernelCoverage, LeavesALongScanWhoseTablesAreCopiesOfEachOtherToTheCpu) {
  EXPECT_TRUE(header_of(make_jpeg({.width = 640, .height = 480})));
  EXPECT_FALSE(header_of(make_jpeg({.width = 640, .height = 480, .copied_tables = true})));
}

TEST(KernelCoverage, TakesNoMemoryForASizeThatTheScanCannotFill) {
  std::string file = make_jpeg({});
  EXPECT_FALSE(header_of(file.replace(file.find("\xFF\xC0") + 5, 4, "\x20\x01\x20\x01")));
}

TEST(KernelCoverage, LeavesPlansThatItCannotTileToTheCpu) {
  const auto covers = [](int width, int height) {
    const vision::detail::Operation pass = ResampleOp{.crop = {0, 0, width, height},
                                                      .resized_width = 8,
                                                      .resized_height = 8,
                                                      .window = {0, 0, 8, 8}};
    return vision::detail::gpu::covers({8, {&pass, 1}});
  };
  EXPECT_TRUE(covers(2400, 10));
  EXPECT_FALSE(covers(2600, 10));
  EXPECT_FALSE(covers(0, 10));
}

}  // namespace
}  // namespace pinfeed::test
