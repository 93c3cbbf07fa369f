#include <fmt/core.h>

#include <algorithm>

#include "sources/fixtures.hpp"

namespace pinfeed::test {
namespace {

class Lists : public ::testing::Test {
 protected:
  Lists() {
    for (const char* name :
         {"x/a b.jpg", "x/é.png", "a.jpg", "b.jpg", "c,d.jpg", "#1.jpg", "bare"}) {
      folder.write(name, "");
    }
  }
  FileList read(std::string_view text, const ListOptions& options = {}) const {
    return FileList::read_list(folder.write("list.csv", text), options);
  }
  std::string refusal(std::string_view text, const ListOptions& options = {}) const {
    return error_of([&] { read(text, options); });
  }

  TempFolder folder;
  CapturedLog log;
};

std::string as_utf16(std::u16string_view text, bool is_big_endian) {
  std::string bytes = bytes_of(std::vector(text.begin(), text.end()));
  for (std::size_t i = 0; is_big_endian && i < bytes.size(); i += 2)
    std::swap(bytes[i], bytes[i + 1]);
  return bytes;
}

TEST_F(Lists, ReadAlikeHoweverTheyWereSaved) {
  const Texts saved{
      "path,label\nx/a b.jpg,3\nx/é.png,10\n",
      "x/a b.jpg,3\nx/é.png,10",
      "\xef\xbb\xbfPATH;Label\r\nx\\a b.jpg;3\r\n.\\x\\é.png;10\r\n\x1a",
      "File Name\tClass_ID\rx/a b.jpg\t3\r\rx/é.png\t10\r",
      "\"path\",\"label\"\n\"x/a b.jpg\",\"3\"\n\"x/é.png\",\"10\"\n",
      "sep=;\npath;label;;\n;;;\n x/a b.jpg ; 3,0 ;;\nx/é.png\xc2\xa0;+10;;\n\n",
      "Photos of 2024, from photos.xlsx\n\nlabel,path\n3,x/a b.jpg\n10,./x/é.png\n",
      ",image,note,target\n0,x/a b.jpg,\"two\nlines, \"\"quoted\"\"\",3.0\n1,x/é.png,,1.0e+01\n",
      "Meine Fotos\nDatei;Klasse\nx/a b.jpg;3\nx/é.png;10\n",
      "0,1\nx/a b.jpg,3\nx/é.png,10\n",
      "#,path,label\n1,x/a b.jpg,3\n# 2,b.jpg,\"4\n3,x/é.png,10\n",
      "\"# from Excel, with love\",\n'x/a b.jpg',3\n'x/é.png',10\n",
      "Name,Ann\nDate,2024\nid,url,Unnamed: 2,class\n1,x/a b.jpg,,3\n2,x/é.png,,10\n",
      "Photos taken in 2024\nx/a b.jpg 3\nx/é.png 10\n",
      "# fold label path\n7 3 \"x/a b.jpg\"\n7 10 x/é.png\n",
      "\"path\" \"label\"\n\"1\" \"x/a b.jpg\" 3\n\"2\" \"x/é.png\" 10\n",
      "x/a b.jpg 3\nx/é.png   10\n",
      "\"x/a b.jpg\" 3\n\"x/é.png\" 10\n",
      "x/a b.jpg,3\nx/e\u0301.png,10\n",
      "# made from old.csv\nx/a b.jpg|003\n# x/gone.jpg|4\nx/é.png|010\n",
      "path,label\nx/a b.jpg,3\n\xef\xbb\xbfpath,label\nx/é.png,10\n",
      as_utf16(u"\ufeffpath\tlabel\r\nx/a b.jpg\t3\r\nx/é.png\t10\r\n", false),
      as_utf16(u"\ufeffx/a b.jpg,3\nx/é.png,10\n", true),
  };
  for (const std::string& text : saved) {
    SCOPED_TRACE(text);
    EXPECT_NO_THROW({
      const FileList files = read(text);
      EXPECT_EQ(names_in(files), (Texts{"x/a b.jpg", "x/é.png"}));
      EXPECT_EQ(labels_in(files), (Numbers{3, 10}));
      const FileList remote = read(text, {.root = "http://127.0.0.1:9/none"});
      EXPECT_EQ(remote.name(0), "x/a b.jpg");
      EXPECT_EQ(labels_in(remote), (Numbers{3, 10}));
    });
  }
}

TEST_F(Lists, OfPathsAloneHaveNoLabelsWhateverTheNamesHold) {
  for (const Texts& names :
       {Texts{"c,d.jpg", "x/a b.jpg"}, {"1 a.jpg", "my  photos/b;1.jpg", "a.jpg"}}) {
    std::string text;
    for (const std::string& name : names) text += name + '\n';
    EXPECT_EQ(names_in(read(text)), names);
    EXPECT_FALSE(read("filename\n" + text).has_labels());
  }
}

TEST_F(Lists, SkipEveryCommentAndRefuseOneThatMayBeAFile) {
  std::string licence;
  for (int line = 0; line < 200; ++line) licence += "# see a.jpg, or \"b.jpg\n";
  EXPECT_EQ(read(licence + "label,path\nowl,a.jpg\n# fox,b.jpg\n#end\n").classes(), Texts{"owl"});
  for (const char* text :
       {"a.jpg,1\n#1.jpg,2\n", "a.jpg,1\n#gone.jpg,2\n", "a,1\n#1,2\n", "1,a.jpg\n#N/A,b.jpg\n"}) {
    EXPECT_THAT(refusal(text), says("line 2", "comment or a sample")) << text;
  }
  EXPECT_EQ(names_in(read("\"#1.jpg\",1\n./#1.jpg,2\n")), (Texts{"#1.jpg", "#1.jpg"}));
}

TEST_F(Lists, OfUrlsAreNotCutAtAComma) {
  const std::string url = "http://127.0.0.1:9/a.png?size=64,48";
  EXPECT_THAT(refusal(url), says("line 1", "quotes", "label_column"));
  EXPECT_THAT(refusal(url, {.label_column = "-"}), says("quotes"));
  EXPECT_EQ(read('"' + url + '"').path(0), url);
  EXPECT_EQ(read(url + "\t3").path(0), url);
  EXPECT_EQ(labels_in(read(url, {.label_column = "2"})), Numbers{48});
}

TEST_F(Lists, MatchAccentsHoweverTheyAreEncoded) {
  folder.write("Z\u030cofie\u0301.jpg", "");
  const FileList files = read("Žofié.jpg,café\na.jpg,cafe\u0301\n");
  EXPECT_EQ(files.name(0), "Z\u030cofie\u0301.jpg");
  EXPECT_EQ(files.classes(), Texts{"café"});
}

TEST_F(Lists, RefuseClassesThatMayBeOneUnlessTheyAreGiven) {
  for (const Texts& names :
       {Texts{"sea\u00a0lion", "sea lion"}, {"ｏｗｌ", "owl"}, {"Кот", "кот"}, {"owl", "N/A"}}) {
    const std::string text = "a.jpg," + names[0] + "\nb.jpg," + names[1];
    EXPECT_THAT(refusal(text), says("line 2", names[1], "classes"));
    EXPECT_EQ(labels_in(read(text, {.classes = names})), (Numbers{0, 1}));
  }
}

TEST_F(Lists, FindFilesOfAnyScriptInEitherNormalForm) {
  const Texts on_disk{"\u1112\u1161\u11ab.jpg", "Vie\u0323\u0302t.jpg", "\u30ac.jpg"};
  for (const std::string& name : on_disk) folder.write(name, "");
  EXPECT_EQ(names_in(read("\ud55c.jpg\nVi\u1ec7t.jpg\n\u30ab\u3099.jpg\n")), on_disk);
}

TEST_F(Lists, KeepTheOrderOfClassesWhoseAccentsAreNotEuropean) {
  // Joined, the first name would come last.
  const FileList files = read("a.jpg,\u30ab\u3099\nb.jpg,\u30ab\u30ad\na.jpg,s\u0326a\u0328\n");
  EXPECT_EQ(files.classes(), (Texts{"\u0219\u0105", "\u30ab\u3099", "\u30ab\u30ad"}));
}

TEST_F(Lists, AreReadInTheEncodingThatIsAskedFor) {
  folder.write("猫.jpg", "");
  const FileList files = read("\x94\x4c.jpg,\x95\x5c\n", {.encoding = "SHIFT_JIS"});
  EXPECT_EQ(names_in(files), Texts{"猫.jpg"});
  EXPECT_EQ(files.classes(), Texts{"表"});
  EXPECT_EQ(read("a.jpg,\xea\xee\xf2", {.encoding = "cp1251"}).classes(), Texts{"кот"});
  // This converter holds each letter back, in case an accent follows.
  EXPECT_EQ(read("a.jpg,cat", {.encoding = "CP1258"}).classes(), Texts{"cat"});
  EXPECT_EQ(read("\ufeffa.jpg,é", {.encoding = "UTF-8"}).name(0), "a.jpg");
  EXPECT_THAT(refusal("a.jpg,x\nb.jpg,\xe9\n"), says("list.csv, line 2", "UTF-8", "encoding"));
  EXPECT_THAT(refusal(as_utf16(u"a.jpg", false)), says("encoding", "UTF-16LE"));
  EXPECT_THAT(refusal("a.jpg,x\n", {.encoding = "runes"}), says("\"runes\"", "iconv -l"));
}

TEST_F(Lists, NumberClassNamesInOrderUnlessTheClassesAreGiven) {
  const char* text = "a.jpg sea lion\nb.jpg photo\na.jpg sea lion\n";
  EXPECT_EQ(read(text).classes(), (Texts{"photo", "sea lion"}));
  EXPECT_EQ(labels_in(read(text)), (Numbers{1, 0, 1}));
  EXPECT_EQ(labels_in(read(text, {.classes = {"sea lion", "ant", "photo"}})), (Numbers{0, 2, 0}));
  EXPECT_THAT(refusal(text, {.classes = {"sea lion"}}), says("line 2", "photo"));
  EXPECT_EQ(labels_in(read("a.jpg,7\nb.jpg,A\n", {.classes = {"7", "A"}})), (Numbers{0, 1}));
}

TEST_F(Lists, TakeTheColumnsAndTheRootThatAreAskedFor) {
  const char* text = "left,right,breed,age\na.jpg,b.jpg,pug,3\n";
  const FileList files = read(text, {.path_column = "Right", .label_column = "AGE"});
  EXPECT_EQ(names_in(files), Texts{"b.jpg"});
  EXPECT_EQ(labels_in(files), Numbers{3});
  EXPECT_FALSE(read(text, {{}, "1", "-"}).has_labels());
  EXPECT_THAT(refusal(text), says("line 1", "path_column"));
  EXPECT_THAT(refusal(text, {{}, "left"}), says("line 1", "breed,age", "label_column"));
  EXPECT_THAT(refusal(text, {{}, "left", "kind"}), says("kind", "breed"));
  EXPECT_THAT(refusal(text, {.path_column = "file"}), says("0 of the 4 columns", "\"file\""));
  EXPECT_EQ(labels_in(read("0,1,2\na.jpg,b.jpg,7\n", {{}, "1", "2"})), Numbers{7});
  read("path,age\na.jpg,6\n");
  EXPECT_THAT(log.notes(), ::testing::ElementsAre(says("the labels are in \"age\"")));
  EXPECT_EQ(read("é.png,1\n", {.root = folder.path() / "x"}).path(0), folder.path() / "x/é.png");
  EXPECT_EQ(read((folder.path() / "a.jpg,1").string()).path(0), folder.path() / "a.jpg");
}

TEST_F(Lists, KeepAMissingFileForTheLoaderToReport) {
  EXPECT_EQ(names_in(read("gone.jpg,0\nlost.png,1\n")), (Texts{"gone.jpg", "lost.png"}));
  EXPECT_EQ(names_in(read("gone.wav,0\nlost.wav,1\n")), (Texts{"gone.wav", "lost.wav"}));
  EXPECT_EQ(names_in(read("id,breed\ngone,pug\na,pug\n")), (Texts{"gone.jpg", "a.jpg"}));
}

TEST_F(Lists, OfIdsReadAsFullNamesDoInEveryLayout) {
  for (const char* name : {"0007.jpg", "0031.jpg", "x/17.jpg", "scan.v1.jpg"})
    folder.write(name, "");
  const std::vector<std::pair<std::string, Numbers>> layouts{
      {"{0}\n{1}\n", {}},
      {"id\n{0}\n{1}\n", {}},
      {"# the validation set\n{0}\n# checked\n{1}\n", {}},
      {"{0},1\n{1},0\n", {1, 0}},
      {"{0}  1\n{1} -1\n", {1, -1}},
      {"{0} sea lion\n{1} owl\n", {1, 0}},
      {"id label\n{0} sea lion\n{1} red fox\n", {1, 0}},
      {"Our photos\nImage ID;Klasse\n{0};1\n{1};0\n", {1, 0}},
      {"id,label\n{0},1\nid,label\n{1},0\n", {1, 0}},
      {"note|photo|target\nsee wiki.org|{0}|1\nnone|{1}|0\n", {1, 0}},
      {"id label age\n\"{0}\" 1 7\n\"{1}\" 0 9\n", {1, 0}},
  };
  for (const auto& [layout, labels] : layouts) {
    for (const Texts& ids : {Texts{"a", "b"}, {"0007", "0031"}, {"x/17", "a"}, {"scan.v1", "a"}}) {
      for (const std::string ending : {".jpg", ""}) {
        const std::string text =
            fmt::format(fmt::runtime(layout), ids[0] + ending, ids[1] + ending);
        SCOPED_TRACE(text);
        EXPECT_NO_THROW({
          const FileList files = read(text);
          EXPECT_EQ(names_in(files), (Texts{ids[0] + ".jpg", ids[1] + ".jpg"}));
          EXPECT_EQ(labels_in(files), labels);
        });
      }
    }
  }
}

TEST_F(Lists, OfIdsGetEachFilesOwnExtensionAndRefuseAnIdWithTwo) {
  EXPECT_EQ(names_in(read("id\na\nx/e\u0301\nb.jpg\nbare\n")),
            (Texts{"a.jpg", "x/é.png", "b.jpg", "bare"}));
  std::string text;
  for (int row = 0; row < 600; ++row) text += row == 401 ? "b\n" : "a\n";
  folder.write("b.PNG", "");
  EXPECT_THAT(refusal(text), says("\"b\"", ".PNG, .jpg"));
  EXPECT_THAT(refusal("id,label\né,1\n"), says("line 2", "Set root"));
}

TEST_F(Lists, ThatHaveTwoReadingsNameTheOptionThatDecides) {
  std::string numbered;
  for (int row = 0; row < 20; ++row) numbered += std::to_string(row) + ",a.jpg\n";
  folder.write("0.jpg", "");
  for (const std::string text :
       {"3 a.jpg\n4 b.jpg\n", "a.jpg b.jpg\n", "Foto,Klasse\na,owl\n", "0,1\na,5\n",
        "id,mask,label\na,b.jpg,1\n", "name,photo,label\nRex,a,1\n", "1\ta\n7\tb\n"}) {
    EXPECT_THAT(refusal(text), says("line", "path_column")) << text;
  }
  for (const std::string& text :
       Texts{numbered, "image,mask\na.jpg,b.jpg\n", "id,path\n7,a.jpg\n",
             "path,class,label\na.jpg,1,2\n", "a.jpg Boeing 707\n",
             "file,species,x,y\na.jpg,owl,10,220\n", "a.jpg,train\nb.jpg,val\n",
             "path,width\na.jpg,640\n", "file_name,text\na.jpg,An owl\n"}) {
    EXPECT_THAT(refusal(text), says("line", "label_column")) << text;
  }
  EXPECT_EQ(labels_in(read("3 a.jpg\n", {.path_column = "2"})), Numbers{3});
  EXPECT_EQ(names_in(read("3 a.jpg\n", {.path_column = "1"})), Texts{"3 a.jpg"});
  EXPECT_EQ(names_in(read("Foto,Klasse\na,owl\n", {.path_column = "foto"})), Texts{"a.jpg"});
  EXPECT_EQ(read(numbered, {.label_column = "1"}).label(19), 19);
}

TEST_F(Lists, LoseNoSampleAsATitle) {
  for (const char* text :
       {"a,1\nb.jpg,0\n", "a\nb\nb.jpg\n", "a,1\nid,label\nb,0\n", "a,owl\nb.jpg,owl\n",
        "a,owl\nb.jpg,fox\n", "x/rex,owl\nb.jpg,fox\n", "IMG_1\nb.jpg\n"}) {
    EXPECT_THAT(refusal(text), says("line 1", "title or a sample")) << text;
  }
  for (const char* text :
       {"a.jpg 1\nb.jpg,0\n", "a.jpg;1\nb.jpg,0\n", "a.jpg,1\npath,label\nb.jpg,0\n"}) {
    EXPECT_THAT(refusal(text), says("line 2")) << text;
  }
  EXPECT_EQ(names_in(read("IMG_1.HEIC,owl\na.jpg,fox\n")), (Texts{"IMG_1.HEIC", "a.jpg"}));
  EXPECT_EQ(read("a.wav,owl\nb.wav,photo\nc.wav,fox\n").size(), 3U);
  EXPECT_THAT(refusal("id,label\na,owl\nlabel,id\nfox,b\n"), says("line 3", "header differs"));
}

TEST_F(Lists, HaveAHeaderOfUnknownNamesUnlessItHoldsALabel) {
  std::string rows;
  for (int row = 0; row < 100; ++row) rows += "a.jpg,fox\n";
  for (const char* header : {"Bild,Tier\n", "图片,标签\n", ",animal\n", "x,label\n", "0,1\n"}) {
    EXPECT_EQ(read(header + rows).size(), 100U) << header;
  }
  EXPECT_EQ(labels_in(read("0,1\n0,a.jpg\n")), Numbers{0});
  EXPECT_EQ(names_in(read("id_code,diagnosis\na,2\n")), Texts{"a.jpg"});
  EXPECT_THAT(refusal("rex,owl\n" + rows + "b.jpg,owl\n"), says("line 1", "title or a sample"));
}

TEST_F(Lists, ThatEndInsideAClassNameAreRefused) {
  EXPECT_THAT(refusal("a.jpg,cat\nb.jpg,dog\na.jpg,ca"), says("line 3", "cut short", "line break"));
  EXPECT_EQ(read("a.jpg,cat\nb.jpg,ca\n").classes(), (Texts{"ca", "cat"}));
  EXPECT_EQ(read("a.jpg,ca\nb.jpg,cat\na.jpg,ca").size(), 3U);
  EXPECT_EQ(labels_in(read("a.jpg,12\nb.jpg,1")), (Numbers{12, 1}));
}

TEST_F(Lists, TellClassesApartByTheirSigns) {
  const Texts names{"<5", ">5", "A", "A+", "A-", "C", "C#", "C++"};
  std::string text;
  for (const std::string& name : names) text += "a.jpg," + name + '\n';
  EXPECT_EQ(read(text).classes(), names);
}

TEST_F(Lists, MayBeTablesBetweenSpaces) {
  const char* celeb_a = "2\nBeard Hat Scarf\na.jpg -1  1 -1\nb.jpg  1 -1  1\n";
  EXPECT_EQ(labels_in(read(celeb_a, {.label_column = "Hat"})), (Numbers{1, -1}));
  EXPECT_THAT(refusal(celeb_a), says("line 3", "label_column"));
  const char* pets = "#Image CLASS-ID SPECIES BREED ID\n#ID: 1:37 Class ids\na 9 1 1\nb 8 2 1\n";
  EXPECT_EQ(labels_in(read(pets, {.label_column = "2"})), (Numbers{9, 8}));
  EXPECT_EQ(labels_in(read("n class_id group path\n1 5 2 a.jpg\n2 6 2 b.jpg\n")), (Numbers{5, 6}));
  EXPECT_THAT(refusal("path age label\na.jpg 1 2\nb.jpg 2\n"), says("line 3", "2 cell"));
  EXPECT_THAT(refusal("path label age\na.jpg owl 2\nb.jpg sea lion 2\n"), says("line 3", "quotes"));
}

TEST_F(Lists, PastALimitAreRefused) {
  EXPECT_THAT(refusal("a.jpg" + std::string(70'000, ',')), says("line 1", "65536 cells"));
  EXPECT_THAT(refusal(std::string(20'000, '/') + "a.jpg"), says("line 1", "16,384 bytes"));
  EXPECT_THAT(refusal("a.jpg,1\n", {.max_file_bytes = 4}), says("4 B", "max_file_bytes"));
}

TEST_F(Lists, MatchClassesThatAreNumbersByNameAndNeverByPlace) {
  const ListOptions options{.classes = {"1", "2"}};
  EXPECT_EQ(labels_in(read("a.jpg,1\nb.jpg,1.0\na.jpg,02\n", options)), (Numbers{0, 0, 1}));
  EXPECT_THAT(refusal("a.jpg,0\n", options), says("line 1", "none of the 2"));
  EXPECT_EQ(labels_in(read("a.jpg,1\n", {.classes = {"cat", "dog"}})), Numbers{1});
}

TEST_F(Lists, NameTheLineThatIsAmbiguous) {
  EXPECT_THAT(refusal("a.jpg,1\n\nb.jpg,\n"), says("list.csv, line 3", "label is missing"));
  EXPECT_THAT(refusal("a.jpg,\nb.jpg,1\n"), says("line 2"));
  EXPECT_THAT(refusal("a.jpg\nb.jpg,1\n"), says("line 2"));
  EXPECT_THAT(refusal("a.jpg,1\n,2\n"), says("line 2", "names no file"));
  EXPECT_THAT(refusal("a.jpg,1\nb.jpg,N/A\n"), says("line 2", "N/A"));
  EXPECT_THAT(refusal("a.jpg,1\nb.jpg,2.5\n"), says("line 2", "2.5"));
  EXPECT_THAT(refusal("a.jpg;1.000\n"), says("line 1", "1.000"));
  EXPECT_THAT(refusal("a.jpg 1 0 1\n"), says("line 1", "1 0 1", "label_column"));
  EXPECT_THAT(refusal("a.jpg,1\nc,d.jpg,2\n"), says("line 2", "3 cell", "quotes"));
  EXPECT_THAT(refusal("a.jpg,1\n\"b.jpg,2\na.jpg,3\n"), says("line 2", "quote"));
  EXPECT_THAT(refusal("path,label,note\na.jpg,1,\"12 inch\nb.jpg,2,\"x\"\n"),
              says("line 2", "quote"));
  EXPECT_THAT(refusal("a.jpg,1\nTotal,1\n"), says("line 2", "Total"));
  EXPECT_THAT(refusal("a.jpg,1,2\n"), says("line 1", "label_column"));
  EXPECT_THAT(refusal("path,label,Label\na.jpg,1,2\n"), says("line 1", "label_column"));
}

TEST_F(Lists, RefuseWhatIsNoList) {
  EXPECT_THAT(refusal(" \n\n"), says("list.csv lists no files"));
  EXPECT_THAT(refusal("path,label\n"), says("no files"));
  EXPECT_THAT(refusal("1,2\n3,4\n"), says("no image"));
  EXPECT_THAT(refusal("PK\x03\x04 workbook"), says("Save it as CSV"));
}

TEST_F(Lists, ThatAreDamagedAreReadWholeOrRefusedByName) {
  Rng rng(1);
  for (int i = 0; i < 500; ++i) {
    try {
      const FileList files = read(damaged("Title\npath;label\n\"a.jpg\";1\r\nb.jpg;2\n", rng));
      EXPECT_TRUE(std::ranges::none_of(names_in(files), &std::string::empty));
      EXPECT_EQ(labels_in(files).size(), files.has_labels() ? files.size() : 0);
    } catch (const Error& error) {
      EXPECT_THAT(error.what(), says("list.csv"));
    }
  }
}

}  // namespace
}  // namespace pinfeed::test
