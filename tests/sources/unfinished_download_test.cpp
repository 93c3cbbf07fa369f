// Files that have their full size, but zeros where data should be.

#include <fmt/core.h>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

using ::testing::ElementsAre;
using ::testing::IsEmpty;

std::string zeroed(std::string bytes, std::size_t first, std::size_t count = std::string::npos) {
  count = std::min(count, bytes.size() - first);
  return bytes.replace(first, count, count, '\0');
}

/// 100 members of 1024 bytes each, header included, and padded as GNU tar does.
std::string hundred_members(std::string_view prefix = "") {
  std::string bytes;
  for (int i = 0; i < 100; ++i) bytes += tar_member(fmt::format("{}{}.x", prefix, i), "1");
  return bytes + std::string(10240, '\0');
}

class UnfinishedDownloads : public ::testing::Test {
 protected:
  TarIndex scan(std::string_view bytes) const {
    return TarIndex::scan(folder.write("s.tar", bytes), options);
  }
  std::string refusal(std::string_view bytes) const {
    return error_of([&] { scan(bytes); });
  }

  const std::string whole = hundred_members();
  TempFolder folder;
  TarOptions options{.cache_folder = folder.path() / "cache"};
  CapturedLog log;
};

TEST_F(UnfinishedDownloads, AreNotSeenInThePaddingOfWholeShards) {
  EXPECT_EQ(scan(tar_of({{"a.x", "1"}}) + whole + hundred_members("b")).size(), 201U);
  EXPECT_EQ(scan(gzipped(whole) + std::string(9000, '\0')).size(), 100U);
  EXPECT_THAT(log.warnings(), IsEmpty());
}

TEST_F(UnfinishedDownloads, AreToldFromLargeRecordsByTheirLastMember) {
  const std::string members = whole.substr(0, 102'400);
  for (const std::size_t size : {1U << 17, 1U << 20}) {
    const std::string padded = members + std::string(size - members.size(), '\0');
    EXPECT_EQ(scan(padded).size(), 100U);
    EXPECT_THAT(refusal(zeroed(padded, members.size() - 512)), says("after 99.x", "zeros"));
  }
}

TEST_F(UnfinishedDownloads, OfShardsAreRefusedWhereWholeMembersAreMissing) {
  EXPECT_THAT(refusal(zeroed(whole, 10240)), says("s.tar", "byte 10240, after 9.x", "tar -b"));
  EXPECT_THAT(refusal(zeroed(whole, 4096, 4096)), says("byte 4096, after 3.x"));
  EXPECT_THAT(refusal(gzipped(zeroed(whole, 20480))), says("s.tar", "byte 20480"));
  EXPECT_THAT(refusal(whole.substr(0, 10240)), says("s.tar", "cut short", "no end marker"));
}

TEST_F(UnfinishedDownloads, OfShardsAreRefusedWhereNoTarProgramCouldHaveWrittenThem) {
  EXPECT_THAT(refusal(zeroed(whole, 0)), says("s.tar is damaged", "byte 0", "zeros"));
  EXPECT_THAT(refusal(whole + std::string(5 << 20, '\0')), says("after 99.x", "zeros"));
  EXPECT_THAT(refusal(zeroed(whole, 4096, 2560)), says("byte 4096", "zeros"));
  EXPECT_THAT(refusal(tar_member("a.x", "1") + tar_member("pax", "12 path=p.x\n", 'x') +
                      std::string(2048, '\0')),
              says("after a.x", "zeros"));
  const std::string packed = gzipped(whole);
  EXPECT_THAT(refusal(zeroed(packed, packed.size() / 2)), says("s.tar", "gzip"));
}

TEST_F(UnfinishedDownloads, ThatLeaveAnEmptyArchiveGetAWarning) {
  folder.write("many/0.tar", whole);
  folder.write("many/1.tar", std::string(10240, '\0'));
  TarIndex::scan(folder.path() / "many");
  EXPECT_THAT(log.warnings(), ElementsAre(says("no samples", "1.tar")));
}

TEST_F(UnfinishedDownloads, AreNoticedByASavedIndexThatStillAcceptsLargeRecords) {
  const auto index = folder.path() / "index";
  const auto load_for = [&](const std::string& tar) {
    folder.write("s.tar", tar);
    return TarIndex::load(index).size();
  };
  // A file without an extension is no member, so this is the index of one member and zeros.
  const std::string first = tar_member("a.x", "1");
  const auto with = [&](const char* name) {
    return first + tar_of({{name, std::string(62'976, 'x')}});
  };
  scan(with("README")).save(index);
  EXPECT_EQ(load_for(with("README")), 1U);
  EXPECT_EQ(load_for(zeroed(with("README"), first.size())), 1U) << "as tar -b 128 pads";
  EXPECT_THAT(error_of([&] { load_for(with("b.x")); }), says("has 2 members", "Scan"));
  scan(whole + tar_of({{"README", std::string(50'000, 'x')}})).save(index);
  EXPECT_THAT(error_of([&] { load_for(zeroed(read_file(folder.path() / "s.tar"), 10240)); }),
              says("zeros"));
}

TEST_F(UnfinishedDownloads, OfListsAreRefused) {
  for (const std::size_t zeros : {1, 504, 5000}) {
    const auto list = folder.write("l.csv", "a.jpg,1\n" + std::string(zeros, '\0'));
    EXPECT_THAT(error_of([&] { FileList::read_list(list); }), says("l.csv, line 2", "zero byte"));
  }
}

TEST_F(UnfinishedDownloads, OfTokensAndArraysGetAWarning) {
  const std::string data(1 << 20, 'x');
  const auto tokens = [&](const std::string& bytes) {
    open_tokens(folder.write("t.bin", bytes), {.dtype = DType::uint16});
  };
  const auto array = [&](std::string_view shape, const std::string& bytes) {
    const auto head = fmt::format("{{'descr': '|u1', 'fortran_order': False, 'shape': {}}}", shape);
    open_array(folder.write("a.npy", npy_of(head, bytes)));
  };
  tokens(zeroed(data, data.size() - 60'000));
  array("(1048576,)", zeroed(data, 1000));
  array("(32, 32768)", zeroed(data, std::size_t{17} * 32768));
  EXPECT_THAT(log.warnings(), IsEmpty());
  tokens(zeroed(data, 900'000));
  tokens(zeroed(data, 300'000, 200'000));
  array("(32, 32768)", zeroed(data, std::size_t{16} * 32768));
  EXPECT_THAT(log.warnings(),
              ElementsAre(says("t.bin", "32768 tokens from number 491520"),
                          says("t.bin", "all zero"), says("a.npy", "16 rows from number 16")));
}

}  // namespace
}  // namespace pinfeed::test
