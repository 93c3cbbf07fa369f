#include <sys/stat.h>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

class Folders : public ::testing::Test {
 protected:
  void touch(const Texts& names) const {
    for (const std::string& name : names) folder.write(name, "");
  }
  FileList scan() const { return FileList::scan_classes(folder.path()); }

  TempFolder folder;
  CapturedLog log;
};

TEST_F(Folders, AreListedInTorchvisionsOrder) {
  // Folders sort by their whole path, where '-' comes before '/', and ahead of their subfolders.
  const Texts order{"B/1.png",     "a/10.jpg",    "a/9.JPEG",  "a/z.jpg", "a/x/3.jpg",
                    "a/x-y/1.jpg", "a/x/k/2.jpg", "a-b/1.gif", "é/1.webp"};
  touch(order);
  touch({"a/notes.txt", "a/jpg"});
  const FileList files = scan();
  EXPECT_EQ(names_in(files), order);
  EXPECT_EQ(labels_in(files), (Numbers{0, 1, 1, 1, 1, 1, 1, 2, 3}));
  EXPECT_EQ(files.classes(), (Texts{"B", "a", "a-b", "é"}));
  EXPECT_EQ(files.path(1), folder.path() / "a/10.jpg");
  EXPECT_THAT(error_of([&] { files.path(9); }), says("no sample 9"));
}

TEST_F(Folders, NamesThatStartAlikeAreSortedByAllTheirBytes) {
  const Texts order{"img_.jpg",          "img_0.jpg", "img_0000000010.jpg",
                    "img_000000009.jpg", "img_z.jpg", "img_é.jpg"};
  touch(order);
  EXPECT_EQ(names_in(FileList::scan_flat(folder.path())), order);
}

TEST_F(Folders, LitterShiftsNoLabel) {
  touch({"cat/1.jpg", "dog/1.jpg", ".ipynb_checkpoints/1.jpg", "__MACOSX/cat/1.jpg", ".DS_Store",
         "cat/._1.jpg", "cat/Thumbs.db", "cat/.ipynb_checkpoints/1.jpg", "@eaDir/1.jpg"});
  ASSERT_EQ(mkfifo((folder.path() / "cat/pipe.jpg").c_str(), 0600), 0);
  EXPECT_EQ(names_in(scan()), (Texts{"cat/1.jpg", "dog/1.jpg"}));
  EXPECT_EQ(labels_in(scan()), (Numbers{0, 1}));
  EXPECT_TRUE(log.warnings().empty());
}

TEST_F(Folders, LinksAreFollowedButNotInCircles) {
  touch({"cat/1.jpg"});
  std::filesystem::create_symlink("cat", folder.path() / "lion");
  std::filesystem::create_symlink("1.jpg", folder.path() / "cat/2.jpg");
  std::filesystem::create_symlink("gone.jpg", folder.path() / "cat/3.jpg");
  std::filesystem::create_symlink("..", folder.path() / "cat/up");
  std::filesystem::create_symlink(".", folder.path() / "cat/here");
  EXPECT_EQ(names_in(scan()), (Texts{"cat/1.jpg", "cat/2.jpg", "cat/3.jpg", "lion/1.jpg",
                                     "lion/2.jpg", "lion/3.jpg"}));
}

TEST_F(Folders, EmptyClassesAndLooseFilesGetAWarning) {
  touch({"ant/readme.txt", "bee/1.jpg", "loose.jpg"});
  EXPECT_EQ(labels_in(scan()), Numbers{1});
  EXPECT_THAT(log.warnings(), ::testing::ElementsAre(says("loose.jpg"), says("ant")));
}

TEST_F(Folders, TakeEveryNameOfAReadableFormatAndWarnOfOtherImages) {
  const Texts readable{"cat/a.jfif", "cat/b.JPE", "cat/c.pbm", "cat/d.pnm"};
  touch(readable);
  touch({"cat/IMG_1.HEIC", "cat/x/2.avif", "cat/notes.txt"});
  EXPECT_EQ(names_in(scan()), readable);
  EXPECT_EQ(names_in(FileList::scan_flat(folder.path())), readable);
  FileList::scan_flat(folder.path(), {.extensions = {"txt"}});
  const auto warning = says("2 image(s)", "cat/IMG_1.HEIC", "left out");
  EXPECT_THAT(log.warnings(), ::testing::ElementsAre(warning, warning));
}

TEST_F(Folders, ThatLookLikeSplitsAreRefusedUnlessTheyAreGivenAsClasses) {
  touch({"x/tractor/1.jpg", "x/train/1.jpg", "x/test_tube/1.jpg", "y/train2017/1.jpg",
         "y/Val2017/1.jpg"});
  EXPECT_EQ(FileList::scan_classes(folder.path() / "x").size(), 3U);
  const auto splits = folder.path() / "y";
  EXPECT_THAT(error_of([&] { FileList::scan_classes(splits); }),
              says("Val2017, train2017", "splits", "classes"));
  EXPECT_EQ(labels_in(FileList::scan_classes(splits, {.classes = {"train2017", "Val2017"}})),
            (Numbers{1, 0}));
  EXPECT_THAT(error_of([&] { FileList::scan_classes(splits, {.classes = {"train2017"}}); }),
              says("Val2017", "none of"));
}

TEST_F(Folders, ThatLackAClassOfAnotherSourceAreRefusedUnlessItsClassesAreGiven) {
  touch({"all/elk/1.jpg", "all/gnu/1.jpg", "all/yak/1.jpg", "some/elk/1.jpg", "some/yak/1.jpg",
         "first/elk/1.jpg", "first/gnu/1.jpg"});
  const auto open = [&](const char* name, const Texts& classes = {}) {
    return FileList::scan_classes(folder.path() / name, {.classes = classes});
  };
  const auto shifted = says("2 of the 3 classes", "\"yak\"", "label 1", "classes");
  {
    const FileList opened_first = open("some");
    EXPECT_THAT(error_of([&] { open("all"); }), shifted);
  }
  const Texts classes = open("all").classes();
  EXPECT_THAT(error_of([&] { open("some"); }), shifted);
  const auto list = folder.write("val.csv", "a.jpg,yak\nb.jpg,elk\n");
  EXPECT_THAT(error_of([&] { FileList::read_list(list); }), shifted);
  EXPECT_EQ(labels_in(open("some", classes)), (Numbers{0, 2}));
  EXPECT_EQ(labels_in(open("first")), (Numbers{0, 1}));
  EXPECT_THAT(error_of([&] { open("some"); }), shifted);
  EXPECT_EQ(labels_in(open("some", {"elk", "yak"})), (Numbers{0, 1}));
}

TEST_F(Folders, WithLinksThatDoubleAtEachLevelAreRefused) {
  touch({"30/1.jpg"});
  for (int level = 0; level < 30; ++level) {
    const auto here = folder.path() / std::to_string(level);
    std::filesystem::create_directory(here);
    for (const char* name : {"a", "b"})
      std::filesystem::create_symlink("../" + std::to_string(level + 1), here / name);
  }
  EXPECT_THAT(error_of([&] { scan(); }), says("symlinks", "1000 paths"));
}

TEST_F(Folders, ALinkedClassMayBeNamedLikeAnImage) {
  touch({"cat/1.jpg"});
  std::filesystem::create_symlink("cat", folder.path() / "lion.jpg");
  EXPECT_EQ(names_in(scan()), (Texts{"cat/1.jpg", "lion.jpg/1.jpg"}));
}

TEST_F(Folders, WithNothingToLoadSayWhatWasLookedForAndFound) {
  EXPECT_THAT(error_of([&] { FileList::scan_classes(folder.path() / "gone"); }),
              says("gone", "No such file"));
  touch({"cat/a.heic", "cat/b\x1b.heic"});
  EXPECT_THAT(error_of([&] { scan(); }),
              says("no images", ".jpg", "1 subfolder", "2 other", "a.heic"));
  touch({"a\x1b.jpg"});
  EXPECT_THAT(error_of([&] { scan(); }),
              says("no class folders", "a\\x1b.jpg", "1 file(s)", "scan_flat"));
}

TEST_F(Folders, FlatOnesHaveNoLabelsAndTakeAnyExtension) {
  touch({"b.wav", "a.WAV", "c.jpg", "0/d.wav"});
  const FileList files = FileList::scan_flat(folder.path(), {.extensions = {"wav"}});
  EXPECT_EQ(names_in(files), (Texts{"a.WAV", "b.wav", "0/d.wav"}));
  EXPECT_THAT(error_of([&] { files.label(0); }), says("no labels"));
  EXPECT_EQ(FileList::scan_flat(folder.path(), {.extensions = {}}).size(), 4U);
}

TEST_F(Folders, TheFingerprintFollowsTheFilesAndNotTheMountPoint) {
  touch({"x/cat/1.jpg", "y/cat/1.jpg", "z/cat/2.jpg"});
  const auto of = [&](const char* name) {
    return FileList::scan_classes(folder.path() / name).fingerprint();
  };
  EXPECT_EQ(of("x"), of("y/"));
  EXPECT_NE(of("x"), of("z"));
  const auto given = [](const Texts& paths, const Numbers& labels) {
    return FileList::from_paths(paths, labels).fingerprint();
  };
  EXPECT_EQ(given({"/a/x1", "/a/x2"}, {0, 1}), given({"/mnt/b/x1", "/mnt/b/x2"}, {0, 1}));
  EXPECT_NE(given({"x1", "x2"}, {0, 1}), given({"x1", "x2"}, {1, 0}));
}

TEST(FileList, KeepsGivenPathsAndChecksTheirLabels) {
  EXPECT_EQ(FileList::from_paths({"/a.jpg", "/b/c.jpg"}).path(1), "/b/c.jpg");
  const FileList mixed = FileList::from_paths({"/a.jpg", "b.jpg"}, {}, {}, "/data");
  EXPECT_EQ((Texts{mixed.path(0), mixed.path(1)}), (Texts{"/a.jpg", "/data/b.jpg"}));
  EXPECT_THAT(error_of([] { FileList::from_paths({}); }), says("empty"));
  EXPECT_THAT(error_of([] { FileList::from_paths({"a", "b"}, {1}); }), says("2 paths but 1"));
  EXPECT_THAT(error_of([] { FileList::from_paths({"a"}, {2}, {"x"}); }), says("label 2"));
}

TEST(FileList, TakesUnder100BytesAFile) {
  const Texts paths(10'000, "/datasets/imagenet/train/n01440764/n01440764_10026.JPEG");
  Texts varied = paths;
  varied[0] = "/datasets/imagenet/train/n09999999/n09999999_10026.JPEG";
  EXPECT_LT(FileList::from_paths(varied, Numbers(10'000)).memory_bytes(), 50U * 10'000);
}

TEST_F(Folders, ASavedListingLoadsAlsoWhereTheFolderHasMoved) {
  touch({"old/cat/1.jpg", "old/dog/1.jpg"});
  const FileList files = FileList::scan_classes(folder.path() / "old");
  const auto saved = folder.path() / "listing";
  files.save(saved);
  EXPECT_EQ(FileList::load(saved).path(1), files.path(1));

  std::filesystem::rename(folder.path() / "old", folder.path() / "new");
  EXPECT_THAT(error_of([&] { FileList::load(saved); }), says("old", "root"));
  const FileList moved = FileList::load(saved, folder.path() / "new");
  EXPECT_EQ(moved.path(1), folder.path() / "new/dog/1.jpg");
  EXPECT_EQ(moved.classes(), files.classes());
  EXPECT_EQ(moved.fingerprint(), files.fingerprint());
  EXPECT_THAT(error_of([&] { files.save(folder.path() / "new"); }), says("cannot write"));
  EXPECT_EQ(std::distance(std::filesystem::directory_iterator(folder.path()), {}), 2);
}

TEST_F(Folders, ASavedListingHasItsPinnedBytesAndIsRefusedWithAnyChange) {
  const auto number = [](std::int64_t value) { return bytes_of(Numbers{value}); };
  const std::string pinned = "pinfeed file list 1\n" + number(1) + "/" + number(5) + "a.jpg" +
                             number(8) + number(5) + number(8) + number(0) + number(3) + "cat" +
                             number(8) + number(3) + std::string("\x52\x36\xe0\x1f", 4);
  const FileList files = FileList::from_paths({"a.jpg"}, {0}, {"cat"}, "/");
  files.save(folder.path() / "listing");
  EXPECT_EQ(read_file(folder.path() / "listing"), pinned);
  EXPECT_EQ(files.fingerprint(), 0x9ea0e63a20e506c8U);

  const auto load = [&](const std::string& bytes) {
    return error_of([&] { FileList::load(folder.write("listing", bytes)); });
  };
  for (std::size_t at = 0; at < pinned.size(); ++at) {
    std::string changed = pinned;
    changed[at] ^= 1;
    EXPECT_THAT(load(changed), says("listing"));
    EXPECT_THAT(load(pinned.substr(0, at)), says("listing"));
  }
  EXPECT_THAT(load("pinfeed file list 3\n" + pinned), says("version 3", "versions 1 to 2"));
}

}  // namespace
}  // namespace pinfeed::test
