#include <fmt/core.h>

#include <set>

#include "decode/named_errors.hpp"
#include "reference.hpp"

namespace pinfeed::vision::test {
namespace {

using testing::ElementsAre;

/// An image of one pixel, by which a row tells where it came from.
std::string dot_image(int level) { return fmt::format("P2 1 1 255 {}\n", level); }

Transform dot_transform() { return {{ResizeTo{1}, Grayscale{}}, DType::uint8}; }

using LevelAndLabel = std::pair<int, std::int64_t>;

std::vector<LevelAndLabel> dots_of(const AnyDataset& images) {
  DataLoader loader(images, {.batch_size = 3, .num_workers = 0});
  std::vector<LevelAndLabel> dots;
  for (const Batch& batch : loader.epoch(0)) {
    for (std::size_t row = 0; row < batch.size(); ++row) {
      dots.emplace_back(batch["image"].host<std::uint8_t>()[row],
                        batch.contains("label") ? batch["label"].host<std::int64_t>()[row] : -1);
    }
  }
  return dots;
}

std::string tar_of(const std::vector<std::pair<std::string, std::string>>& members) {
  std::string tar;
  for (const auto& [name, bytes] : members) {
    std::string header(512, '\0');
    header.replace(0, name.size(), name);
    header.replace(124, 11, fmt::format("{:011o}", bytes.size()));
    header.replace(148, 9, "        0");
    header.replace(257, 5, "ustar");
    unsigned sum = 0;
    for (const char byte : header) sum += static_cast<unsigned char>(byte);
    header.replace(148, 7, fmt::format("{:06o}", sum) + '\0');
    tar += header + bytes + std::string(-bytes.size() % 512, '\0');
  }
  return tar + std::string(1024, '\0');
}

/// Ten classes of ten dots, each with its index as its level. Files 17 and 60 cannot be read.
void write_dots_with_two_bad(const TempFolder& folder) {
  for (int i = 0; i < 100; ++i) folder.write(fmt::format("{}/{:02}.jpg", i / 10, i), dot_image(i));
  folder.write("1/17.jpg", "");
  write_jpeg(folder.path() / "6/60.jpg", textured_image(64, 64));
  std::filesystem::resize_file(folder.path() / "6/60.jpg", 900);
}

TEST(ImageErrors, NameAUrlWithoutItsPasswordOrQuery) {
  const auto named = [](const char* name) {
    return error_of<SampleError>([&] { detail::throw_with_name(SampleError("bad."), name); });
  };
  EXPECT_EQ(named("https://user:hunter2@host/a.jpg?token=hunter2"), "https://host/a.jpg: bad.");
  EXPECT_EQ(named("me@home/why?.jpg"), "me@home/why?.jpg: bad.");
}

TEST(ImageFolder, LabelsByFolderAndIgnoresWhatToolsLeaveBehind) {
  const TempFolder folder;
  folder.write("dog/b.png", dot_image(3));
  folder.write("cat/deep/z.JPEG", dot_image(2));
  folder.write("cat/a.jpg", dot_image(1));
  for (const char* junk : {".ipynb_checkpoints/a.jpg", "cat/._a.jpg", "__MACOSX/cat/a.jpg",
                           "cat/.DS_Store", "dog/Thumbs.db"}) {
    folder.write(junk, "junk");
  }
  const ImageFolder images(folder.path(), dot_transform());
  EXPECT_THAT(images.classes(), ElementsAre("cat", "dog"));
  EXPECT_EQ(images.path(2), folder.path() / "dog/b.png");
  EXPECT_EQ(images.label(2), 1);
  EXPECT_THAT(dots_of(images),
              ElementsAre(LevelAndLabel{1, 0}, LevelAndLabel{2, 0}, LevelAndLabel{3, 1}));
}

TEST(ImageFolder, HasTheFieldsOfItsTransformAndALabel) {
  const TempFolder folder;
  folder.write("a/1.jpg", dot_image(1));
  EXPECT_THAT(
      ImageFolder(folder.path(), train_transform(224)).schema(),
      ElementsAre(Field{"image", DType::float32, {3, 224, 224}}, Field{"label", DType::int64, {}}));
  const Transform wide{{CenterCrop{{2, 5}}}, DType::bfloat16, Layout::nhwc, "x", true};
  EXPECT_THAT(
      ImageFolder(FileList::scan_flat(folder.path()), wide).schema(),
      ElementsAre(Field{"x", DType::bfloat16, {2, 5, 3}}, Field{"x_crop", DType::float32, {4}},
                  Field{"x_flip", DType::boolean, {2}}));
}

TEST(ImageFolder, ReadsFlatFoldersListsAndSavedListings) {
  const TempFolder folder;
  folder.write("a.png", dot_image(10));
  folder.write("b.png", dot_image(20));
  const auto dots = [](const FileList& files) {
    return dots_of(ImageFolder(files, dot_transform()));
  };
  EXPECT_THAT(dots(FileList::scan_flat(folder.path())),
              ElementsAre(LevelAndLabel{10, -1}, LevelAndLabel{20, -1}));
  FileList::read_list(folder.write("list.csv", "path,label\nb.png,7\na.png,2\n"))
      .save(folder.path() / "saved");
  EXPECT_THAT(dots(FileList::load(folder.path() / "saved")),
              ElementsAre(LevelAndLabel{20, 7}, LevelAndLabel{10, 2}));
}

TEST(ImageFolder, KeepsItsFingerprintWhereverItIsMounted) {
  const TempFolder here;
  const TempFolder there;
  const auto fingerprint = [](const TempFolder& folder) {
    return ImageFolder(folder.path(), dot_transform()).fingerprint();
  };
  here.write("a/1.jpg", dot_image(1));
  there.write("a/1.jpg", dot_image(1));
  EXPECT_EQ(fingerprint(here), fingerprint(there));
  there.write("a/2.jpg", dot_image(1));
  EXPECT_NE(fingerprint(here), fingerprint(there));
}

TEST(ImageFolder, NamesThePathAndTheCauseOfAnUnreadableFile) {
  const TempFolder folder;
  write_dots_with_two_bad(folder);
  const ImageFolder images(folder.path(), dot_transform());
  const auto failure = [&] { return error_of<SampleError>([&] { dots_of(images); }); };
  EXPECT_THAT(failure(), says(images.path(17), "empty"));
  folder.write("1/17.jpg", dot_image(17));
  EXPECT_THAT(failure(), says(images.path(60), "truncated", "900 bytes"));
  std::filesystem::remove(images.path(3));
  images.will_need(3);
  EXPECT_THAT(failure(), says(images.path(3), "No such file"));
}

TEST(ImageFolder, KeepsLabelsAlignedAndRanksEvenWhenItSkips) {
  const TempFolder folder;
  write_dots_with_two_bad(folder);
  const pinfeed::test::CapturedLog log;
  std::set<int> seen;
  std::size_t skipped = 0;
  for (const int rank : {0, 1}) {
    DataLoader loader(ImageFolder(folder.path(), dot_transform()), {.batch_size = 5,
                                                                    .num_workers = 2,
                                                                    .rank = rank,
                                                                    .world_size = 2,
                                                                    .on_error = OnError::skip});
    std::size_t rows = 0;
    for (const Batch& batch : loader.epoch(0)) {
      for (std::size_t row = 0; row < batch.size(); ++row, ++rows) {
        const int level = batch["image"].host<std::uint8_t>()[row];
        EXPECT_EQ(batch["label"].host<std::int64_t>()[row], level / 10);
        if (batch["valid"].host<bool>()[row]) seen.insert(level);
      }
      skipped += batch.skipped_rows().size();
    }
    EXPECT_EQ(rows, 50U);
  }
  EXPECT_EQ(skipped, 2U);
  EXPECT_EQ(seen.size(), 98U);
}

TEST(ImageFolder, LoadsEveryFormatInOneBatchTheSameWithAnyWorkers) {
  const TempFolder folder;
  const Paths files = make_images("formats", folder);
  for (const LoaderOptions& options :
       {LoaderOptions{.num_workers = 0}, LoaderOptions{.num_workers = 5},
        LoaderOptions{.num_workers = 5, .worker_mode = WorkerMode::thread}}) {
    EXPECT_EQ(expect_views_equal_pillow(files, {train_transform(32)}, {}, options), 0U);
  }
}

TEST(ImageShards, PairImagesWithTheirLabels) {
  const TempFolder folder;
  folder.write("s-0.tar", tar_of({{"./train.v1/a.JPG", dot_image(1)},
                                  {"./train.v1/b.png", dot_image(2)},
                                  {"./train.v1/._a.JPG", "junk"},
                                  {"./train.v1/a.cls", "10"},
                                  {"./train.v1/b.cls", " 20\r\n"}}));
  folder.write("s-1.tar", tar_of({{"./train.v1/a.jpg", dot_image(3)}, {"./train.v1/a.cls", "-1"}}));
  EXPECT_THAT(dots_of(ImageShards(folder.path() / "s-{0..1}.tar", dot_transform())),
              ElementsAre(LevelAndLabel{1, 10}, LevelAndLabel{2, 20}, LevelAndLabel{3, -1}));
}

TEST(ImageShards, ReadTheMembersThatAreNamed) {
  const TempFolder folder;
  const std::string shard = folder.write(
      "s.tar", tar_of({{"a.left.png", dot_image(1)}, {"a.right.png", dot_image(2)}, {"a.y", "4"}}));
  EXPECT_THAT(dots_of(ImageShards(shard, dot_transform(), {"right.png", "y"})),
              ElementsAre(LevelAndLabel{2, 4}));
  EXPECT_FALSE(ImageShards(shard, dot_transform(), {"left.png"}).has_labels());
  EXPECT_THAT(error_of([&] { const ImageShards images(shard, dot_transform()); }),
              says("two images", "left.png", "right.png", "ShardMembers::image"));
  const std::string one =
      folder.write("one.tar", tar_of({{"a.left.png", dot_image(1)}, {"a.y", "4"}}));
  EXPECT_THAT(error_of([&] { const ImageShards images(one, dot_transform()); }),
              says("jpg;jpeg", "left.png, y", "ShardMembers::image"));
}

TEST(ImageShards, NameTheShardAndTheKeyOfAnUnreadableSampleOnce) {
  const TempFolder folder;
  const auto failure = [&](const std::string& member, const std::string& bytes) {
    const std::string shard =
        folder.write("s.tar", tar_of({{member, bytes}, {"z.png", dot_image(1)}}));
    const std::string text =
        error_of<SampleError>([&] { dots_of(ImageShards(shard, dot_transform())); });
    EXPECT_EQ(text.find(shard), text.rfind(shard)) << text;
    return text;
  };
  EXPECT_THAT(failure("first.jpg", ""), says("s.tar", "first", "empty"));
  EXPECT_THAT(failure("first.json", "{}"), says("s.tar", "first", "jpg", "json"));
}

TEST(ImageShards, ReadARealGzippedShard) {
  const auto shards = real_data("webdataset");
  if (!shards) GTEST_SKIP() << "no real shards";
  const TempFolder cache;
  const ImageShards images(TarIndex::scan(*shards / "sample.tgz", {.cache_folder = cache.path()}),
                           dot_transform());
  EXPECT_TRUE(images.has_labels());
  EXPECT_EQ(dots_of(images).size(), images.size());
}

TEST(Check, ListsEachUnreadableFileAndWhy) {
  const TempFolder folder;
  write_dots_with_two_bad(folder);
  const ImageFolder images(folder.path(), dot_transform());
  std::size_t calls = 0;
  const std::vector<Unreadable> found =
      check(images, {.on_progress = [&](std::size_t done, std::size_t total) {
              EXPECT_EQ(done, ++calls);
              EXPECT_EQ(total, 100U);
            }});
  EXPECT_EQ(calls, 100U);
  ASSERT_EQ(found.size(), 2U);
  EXPECT_EQ(found[0].name, images.path(17));
  EXPECT_THAT(found[0].reason, says("empty"));
  EXPECT_EQ(found[1].index, 60U);
  EXPECT_THAT(found[1].reason, says("truncated"));
}

TEST(Check, FindsBadLabelsAndMissingMembersInShards) {
  const TempFolder folder;
  const std::string shard = folder.write("s.tar", tar_of({{"a.png", dot_image(1)},
                                                          {"a.cls", "cat\x1b"},
                                                          {"b.png", dot_image(1)},
                                                          {"b.cls", "1"},
                                                          {"c.cls", "1"}}));
  const std::vector<Unreadable> found = check(ImageShards(shard, dot_transform()));
  ASSERT_EQ(found.size(), 2U);
  EXPECT_THAT(found[0].reason, says("cat\\x1b", "whole number"));
  EXPECT_THAT(found[1].reason, says("s.tar", "cls"));
}

TEST(Check, StopsWhenTheCallbackThrows) {
  const TempFolder folder;
  write_dots_with_two_bad(folder);
  int calls = 0;
  const CheckOptions options{.threads = 1, .on_progress = [&](std::size_t, std::size_t) {
                               ++calls;
                               throw Error("stop");
                             }};
  EXPECT_EQ(error_of([&] { check(ImageFolder(folder.path(), dot_transform()), options); }), "stop");
  EXPECT_EQ(calls, 1);
}

}  // namespace
}  // namespace pinfeed::vision::test
