#include "decode/passed_files.hpp"

#include <gtest/gtest.h>

#include <string>

#include "loader/processes.hpp"

namespace pinfeed::vision::detail {
namespace {

int checks_of_files = 0;

bool begins_with_good(FileBytes file) {
  ++checks_of_files;
  return file.has_text(0, "good");
}

/// Returns how many of `count` different files had to be checked.
int checks_in_an_epoch(PassedFiles& files, int count) {
  checks_of_files = 0;
  for (int i = 0; i < count; ++i) EXPECT_TRUE(files.passes(FileBytes("good" + std::to_string(i))));
  return checks_of_files;
}

TEST(PassedFiles, ChecksAGoodFileOnceAndABadOneEachTime) {
  PassedFiles files(&begins_with_good, 1 << 16);
  EXPECT_EQ(checks_in_an_epoch(files, 10'000), 10'000);
  EXPECT_EQ(checks_in_an_epoch(files, 10'000), 0);
  for (int i = 0; i < 2; ++i) EXPECT_FALSE(files.passes(FileBytes("bad")));
  EXPECT_EQ(checks_of_files, 2);
}

TEST(PassedFiles, ChecksAFileAgainAfterAnyBitHasChanged) {
  PassedFiles files(&begins_with_good, 1 << 16);
  const std::string file = "good" + std::string(333, '\0');
  files.passes(FileBytes(file));
  checks_of_files = 0;
  for (std::size_t bit = 0; bit < 8 * file.size(); ++bit) {
    std::string changed = file;
    changed[bit / 8] = static_cast<char>(changed[bit / 8] ^ 1 << bit % 8);
    files.passes(FileBytes(changed));
  }
  EXPECT_EQ(checks_of_files, 8 * file.size());
}

TEST(PassedFiles, KeepsWhatFitsOfALargerDataSet) {
  PassedFiles files(&begins_with_good, 64);
  checks_in_an_epoch(files, 1000);
  EXPECT_EQ(checks_in_an_epoch(files, 1000), 1000 - 64);
}

TEST(PassedFiles, KnowsWhatAForkedProcessHasChecked) {
  PassedFiles files(&begins_with_good, 1 << 16);
  pinfeed::test::in_child([&] { EXPECT_EQ(checks_in_an_epoch(files, 100), 100); });
  EXPECT_EQ(checks_in_an_epoch(files, 150), 50);
}

}  // namespace
}  // namespace pinfeed::vision::detail
