#include <fmt/core.h>

#include <future>

#include "sources/fixtures.hpp"
#include "support/variable.hpp"
#include "tar/patterns.hpp"

namespace pinfeed::test {
namespace {

/// "KEY.EXTENSION=BYTES" for each member, a sample's joined by spaces.
Texts samples_in(const TarIndex& index) {
  Texts samples(index.size());
  for (std::size_t i = 0; i < index.size(); ++i) {
    for (const TarMember& member : index.members(i)) {
      std::string bytes(member.size_bytes, '\0');
      index.read(member, std::as_writable_bytes(std::span(bytes)));
      samples[i] += fmt::format("{}{}.{}={}", samples[i].empty() ? "" : " ", index.key(i),
                                member.extension, bytes);
    }
  }
  return samples;
}

class Shards : public ::testing::Test {
 protected:
  std::string at(const char* name) const { return folder.path() / name; }
  TarIndex scan(std::string_view bytes) const {
    return TarIndex::scan(folder.write("shard.tar", bytes), options);
  }
  std::string refusal(std::string_view bytes) const {
    return error_of([&] { scan(bytes); });
  }

  TempFolder folder;
  TarOptions options{.cache_folder = folder.path() / "cache"};
  CapturedLog log;
};

TEST_F(Shards, AKeyEndsAtTheBaseNamesFirstDot) {
  const TarIndex index = scan(tar_of({{"./train.v1/0001.JPG", "1"},
                                      {"train.v1/0001.cls", "2"},
                                      {"a.left.png", "3"},
                                      {"a.right.png", ""}}));
  EXPECT_EQ(samples_in(index),
            (Texts{"train.v1/0001.jpg=1 train.v1/0001.cls=2", "a.left.png=3 a.right.png="}));
  EXPECT_EQ(index.at(0, "png;.JPG;cls").extension, "jpg");
  EXPECT_THAT(error_of<SampleError>([&] { index.at(1, "png"); }),
              says("shard.tar: a ", "\"png\"", "left.png, right.png"));
}

TEST_F(Shards, MembersAreRegroupedWithinAShardButNeverAcross) {
  folder.write("0.tar", tar_of({{"a.jpg", "1"}, {"b.jpg", "2"}, {"a.cls", "3"}, {"b.cls", "4"}}));
  folder.write("1.tar", tar_of({}));
  folder.write("2.tar", tar_of({{"b.cls", "5"}, {"a.jpg", "6"}}));
  for (const char* pattern : {"{0..2}.tar", "*.tar", "{0,[12]}.tar", ""}) {
    const TarIndex index = TarIndex::scan(at(pattern));
    EXPECT_EQ(samples_in(index),
              (Texts{"a.jpg=1 a.cls=3", "b.jpg=2 b.cls=4", "b.cls=5", "a.jpg=6"}));
    EXPECT_EQ(index.describe(2), at("2.tar: b"));
  }
  EXPECT_THAT(error_of([&] { TarIndex::scan(at("{0..9}.tar")); }), says("3.tar", "No such file"));
  EXPECT_THAT(error_of([&] { TarIndex::scan(at("*.tgz")); }), says("no file matches"));
}

TEST_F(Shards, LitterSplitsNoSample) {
  const TarIndex index = scan(tar_of({{"._a.jpg", "x"},
                                      {"a.jpg", "1"},
                                      {".DS_Store", "x"},
                                      {"__MACOSX/a.jpg", "x"},
                                      {"d/Thumbs.db", "x"},
                                      {"README", "x"},
                                      {"d/.ipynb_checkpoints/a.jpg", "x"},
                                      {"a.cls", "2"}}));
  EXPECT_EQ(samples_in(index), Texts{"a.jpg=1 a.cls=2"});
}

TEST_F(Shards, ThatWereJoinedWithCatAreReadToTheEnd) {
  EXPECT_EQ(samples_in(scan(tar_of({{"a.x", "1"}}) + tar_of({{"b.x", "2"}}))),
            (Texts{"a.x=1", "b.x=2"}));
}

Texts expanded(std::string_view pattern) {
  Texts all;
  sources::expand_braces(pattern, [&](const std::string& one) { all.push_back(one); });
  return all;
}

TEST(BracePatterns, ExpandAsInAShell) {
  EXPECT_EQ(expanded("a{08..10}{x,y{1,2}}").size(), 9U);
  EXPECT_EQ(expanded("{08..10}"), (Texts{"08", "09", "10"}));
  EXPECT_EQ(expanded("{10..9}{,b}"), (Texts{"10", "10b", "9", "9b"}));
  EXPECT_EQ(expanded("{a}{}{b"), Texts{"{a}{}{b"});
  EXPECT_THAT(error_of([] { expanded("{0..4000000000}"); }), says("more than"));
  EXPECT_THAT(error_of([] { expanded(std::string(100'000, '{')); }), says("64 braces"));
}

TEST_F(Shards, ThatAreDamagedAreRefusedWithTheCause) {
  const std::string good = tar_of({{"a.jpg", std::string(600, 'x')}, {"b.jpg", "2"}});
  std::string flipped = good;
  flipped[1536] ^= 1;
  EXPECT_THAT(refusal(flipped), says("shard.tar is damaged", "byte 1536", "after a.jpg"));
  EXPECT_THAT(refusal(good.substr(0, 1000)), says("cut short", "byte 1000", "a.jpg"));
  EXPECT_THAT(refusal(good.substr(0, 1600)), says("cut short"));
  EXPECT_THAT(refusal(gzipped(good).substr(0, 60)), says("shard.tar", "cut short"));
  EXPECT_THAT(refusal("<html>Not found</html>"), says("not a tar file"));
  EXPECT_THAT(refusal("\x28\xb5\x2f\xfd"), says("zstd"));
  EXPECT_THAT(refusal(tar_of({{"README", "1"}})), says("no samples"));
  EXPECT_THAT(refusal(tar_of({{"a.jpg", "1"}, {"a.JPG", "2"}})), says("a.jpg twice"));
}

TEST_F(Shards, HoldTheFilesThatTheirSymbolicLinksLeadTo) {
  const auto link = [](const char* name, const std::string& target) {
    return tar_member("@LongLink", target, 'K') + tar_member(name, "", '2');
  };
  const std::string rest = tar_of({{"d/c.x", "1"}});
  EXPECT_EQ(samples_in(scan(link("a.x", "e/b.x") + link("e/b.x", "../d/./c.x") +
                            link(".#c.x", "lock") + rest)),
            (Texts{"a.x=1", "e/b.x=1", "d/c.x=1"}));
  for (const char* target : {"gone.x", "a.x", "d", "../d/c.x", "/etc/passwd"}) {
    EXPECT_THAT(refusal(link("a.x", target) + rest), says("a.x is a symbolic link", "tar -h"));
  }
}

TEST_F(Shards, LeaveOutSymbolicLinksForAStateThatWasSavedWithoutThem) {
  const std::string files = tar_of({{"a.x", "1"}, {"c.x", "2"}});
  const std::string state = DataLoader(tar_members(scan(files)), {.num_workers = 0}).state();
  const auto resume = [&] {
    const std::string link = tar_member("@LongLink", "a.x", 'K') + tar_member("b.x", "", '2');
    DataLoader(tar_members(scan(link + files)), {.num_workers = 0}).load_state(state);
  };
  EXPECT_THAT(error_of(resume), says("had 2 samples"));
  const ScopedVariable without("PINFEED_SHARD_LINKS", "0");
  EXPECT_NO_THROW(resume());
}

TEST_F(Shards, WithEqualKeysAndSizesDifferInTheirContents) {
  const auto of = [&](const char* bytes) {
    return tar_members(scan(tar_of({{"a.x", "1"}, {"b.x", bytes}})));
  };
  const std::string state = DataLoader(subset(of("2"), {1}), {.num_workers = 0}).state();
  DataLoader(subset(of("2"), {1}), {.num_workers = 0}).load_state(state);
  EXPECT_THAT(
      error_of([&] { DataLoader(subset(of("3"), {1}), {.num_workers = 0}).load_state(state); }),
      says("contents differ"));
}

TEST_F(Shards, PastALimitAreRefused) {
  const std::string long_name =
      tar_member("@LongLink", std::string(300, 'k') + ".x", 'L') + tar_of({{"k", "1"}});
  EXPECT_EQ(scan(long_name).key(0), std::string(300, 'k'));
  std::string many;
  for (int i = 0; i < 17; ++i)
    many += tar_member("@LongLink", std::string(1'000'000, 'k'), 'L') + tar_member("k", "1");
  EXPECT_THAT(refusal(many), says("long names", "16 MiB"));
  options.max_header_bytes = 200;
  EXPECT_THAT(refusal(long_name), says("302 B", "200 B", "max_header_bytes"));
  options.max_unpacked_bytes = 1000;
  EXPECT_THAT(refusal(gzipped(long_name)), says("shard.tar", "1000 B", "max_unpacked_bytes"));
}

TEST_F(Shards, ThatAreGzippedAreUnpackedOnceHoweverManyAsk) {
  const std::string plain = tar_of({{"a.x", std::string(300'000, 'x')}, {"b.x", "2"}});
  const auto shard =
      folder.write("s.tgz", gzipped(plain.substr(0, 700)) + gzipped(plain.substr(700)));
  std::vector<std::future<Texts>> ranks(4);
  for (auto& rank : ranks) {
    rank =
        std::async(std::launch::async, [&] { return samples_in(TarIndex::scan(shard, options)); });
  }
  for (auto& rank : ranks) EXPECT_EQ(rank.get(), samples_in(scan(plain)));
  EXPECT_THAT(log.notes(), ::testing::ElementsAre(says("unpacking")));
  folder.write("s.tgz", gzipped(tar_of({{"new.x", "3"}})));
  EXPECT_EQ(samples_in(TarIndex::scan(shard, options)), Texts{"new.x=3"});
}

TEST_F(Shards, AreUnpackedAgainIfTheirCopyIsLostInMidRun) {
  const TarIndex index = scan(gzipped(tar_of({{"a.x", "1"}})));
  std::filesystem::remove_all(options.cache_folder);
  EXPECT_EQ(samples_in(index), Texts{"a.x=1"});
}

TEST_F(Shards, ASavedIndexLoadsElsewhereAndNoticesChanges) {
  folder.write("old/0.tar", tar_of({{"a.x", "1"}, {"b.x", "2"}}));
  folder.write("old/1.tgz", gzipped(tar_of({{"c.y", "3"}})));
  const TarIndex scanned = TarIndex::scan(at("old"), options);
  scanned.save(at("index"));
  std::filesystem::rename(at("old"), at("new"));
  const auto load = [&](const std::string& root) {
    return TarIndex::load(at("index"), root, options);
  };
  EXPECT_THAT(error_of([&] { load(""); }), says("old/0.tar", "root"));
  EXPECT_EQ(samples_in(load(at("new"))), (Texts{"a.x=1", "b.x=2", "c.y=3"}));
  EXPECT_EQ(load(at("new")).fingerprint(), scanned.fingerprint());

  folder.write("new/0.tar", tar_of({{"b.x", "2"}, {"a.x", "1"}}));
  EXPECT_THAT(error_of<SampleError>([&] { samples_in(load(at("new"))); }), says("has changed"));
  folder.write("new/0.tar", tar_of({{"a.x", "1"}}));
  EXPECT_THAT(error_of([&] { load(at("new")); }), says("2048 bytes", "had 3072"));
  EXPECT_THAT(error_of([&] { FileList::load(at("index")); }), says("not a saved file list"));
}

TEST_F(Shards, AnIndexOfVersion1StillLoads) {
  const auto section = [](const std::string& bytes) {
    return bytes_of(Numbers{std::ssize(bytes)}) + bytes;
  };
  const auto numbers = [&](const Numbers& values) { return section(bytes_of(values)); };
  const auto text = [&](const std::string& one) {
    return section(one) + numbers({std::ssize(one)});
  };
  const std::string pinned = "pinfeed tar index 1\n" + section("/old") + text("s.tar") +
                             numbers({2048}) + numbers({1}) + text("a") + numbers({1}) +
                             numbers({512, 2, static_cast<std::int64_t>(0xc6aea6a100000000U)}) +
                             text("x") + std::string("\x2d\xa9\xfe\x57", 4);
  folder.write("s.tar", tar_of({{"a.x", "hi"}}));
  const TarIndex index = TarIndex::load(folder.write("index", pinned), folder.path());
  EXPECT_EQ(samples_in(index), Texts{"a.x=hi"});
  EXPECT_EQ(index.fingerprint(), 0x3155ad1563d4583eU);
}

TEST_F(Shards, AnIndexOfVersion2StillLoads) {
  const auto section = [](const std::string& bytes) {
    return bytes_of(Numbers{std::ssize(bytes)}) + bytes;
  };
  const auto numbers = [&](const Numbers& values) { return section(bytes_of(values)); };
  const auto text = [&](const std::string& one) {
    return section(one) + numbers({std::ssize(one)});
  };
  const std::string pinned = "pinfeed tar index 2\n" + section("s3://old") + text("s.tar") +
                             numbers({2048}) + numbers({1}) + text("a") + numbers({1}) +
                             numbers({512, 2, static_cast<std::int64_t>(0xc6aea6a100000000U)}) +
                             text("x") + text("\"etag\"") + std::string("\x36\x47\x50\xe9", 4);
  folder.write("s.tar", tar_of({{"a.x", "hi"}}));
  EXPECT_EQ(samples_in(TarIndex::load(folder.write("index", pinned), folder.path())),
            Texts{"a.x=hi"});
}

TEST_F(Shards, HoldNoDescriptorsAndAreReadByForkedWorkers) {
  for (int i = 0; i < 50; ++i)
    folder.write(fmt::format("{}.tar", i), tar_of({{"a.txt", std::to_string(i)}}));
  const auto descriptors = [] {
    return std::distance(std::filesystem::directory_iterator("/proc/self/fd"), {});
  };
  const auto before = descriptors();
  const TarIndex index = TarIndex::scan(at("{8..49}.tar"));
  EXPECT_EQ(samples_in(index).back(), "a.txt=49");
  EXPECT_EQ(descriptors(), before);
  const Batch batch = whole_batch(subset(tar_members(index), {0, 1, 2, 41}), 2);
  EXPECT_EQ(bytes_of(values_in<std::uint8_t>(batch, "txt")), "891049");
  EXPECT_EQ(values_in<std::int64_t>(batch, "txt_offsets"), (Numbers{0, 1, 2, 4, 6}));
}

TEST_F(Shards, GiveTheMembersThatAreAskedFor) {
  const TarIndex index = scan(tar_of({{"a.txt", "one"}, {"b.json", "{}"}, {"c.text", "x"}}));
  const Batch batch = whole_batch(tar_members(index, {{"words", "txt;text", Collate::pad, false}}));
  EXPECT_EQ(values_in<std::int64_t>(batch, "words_lengths"), (Numbers{3, 0, 1}));
  EXPECT_THAT(error_of<SampleError>([&] { whole_batch(tar_members(index)); }),
              says("shard.tar: b", "json"));
  EXPECT_THAT(error_of<SampleError>(
                  [&] { whole_batch(tar_members(index, {{.name = "txt", .max_bytes = 2}})); }),
              says("3 B", "max_bytes"));
}

TEST_F(Shards, WithRandomDamageAreReadOrRefusedByName) {
  const std::string good =
      tar_member("pax", "12 path=p.x\n", 'x') + tar_of({{"a.x", "1"}, {"b.x", "2"}});
  Rng rng(2);
  for (int i = 0; i < 500; ++i) {
    try {
      EXPECT_THAT(samples_in(scan(damaged(good, rng))).size(), ::testing::AnyOf(1U, 2U));
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), says("shard.tar"));
    }
  }
}

}  // namespace
}  // namespace pinfeed::test
