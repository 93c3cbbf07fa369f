#include <sys/resource.h>

#include "reference.hpp"

// codec_test.cpp compares every kind that is read with Pillow, and cuts and damages each.

namespace pinfeed::vision::test {
namespace {

using namespace std::string_literals;

std::string why_refused(std::string_view file, const DecodeOptions& options = {}) {
  return error_of<SampleError>([&] { decode_text(file, options); });
}

std::string little16(int value) {
  return {static_cast<char>(value), static_cast<char>(value >> 8)};
}
std::string big16(int value) { return {static_cast<char>(value >> 8), static_cast<char>(value)}; }

struct Tga {
  int type = 2;
  int bits = 24;
  int side = 2;
  int colours = 0;
  int colour_bits = 0;
  int descriptor = 0x20;

  std::string with(const std::string& body) const {
    return std::string{0, static_cast<char>(colours > 0), static_cast<char>(type), 0, 0} +
           little16(colours) + static_cast<char>(colour_bits) + std::string(4, 0) + little16(side) +
           little16(side) + static_cast<char>(bits) + static_cast<char>(descriptor) + body;
  }
};

struct Psd {
  int version = 1;
  int mode = 3;
  int channels = 3;
  int bits = 8;
  int side = 2;
  int compression = 0;
  std::string layers{};

  std::string with(const std::string& body) const {
    const std::string length = big16(0) + big16(side);
    return "8BPS" + big16(version) + std::string(6, 0) + big16(channels) + length + length +
           big16(bits) + big16(mode) + std::string(10, 0) + big16(static_cast<int>(layers.size())) +
           layers + big16(compression) + body;
  }
};

std::string plenty() { return std::string(2000, 'x'); }

TEST(Tga, IsNotSeenInOtherFiles) {
  for (const std::string& file :
       {Tga{.type = 1, .bits = 8}.with(plenty()), Tga{.type = 4}.with(plenty()),
        Tga{.bits = 8}.with(plenty()), Tga{.side = 0}.with(plenty()),
        Tga{.colours = 2, .colour_bits = 7}.with(plenty()), Tga{.descriptor = 0x40}.with(plenty()),
        Tga{.descriptor = 9}.with(plenty()), Tga{}.with("").substr(0, 17), std::string(100, 0),
        "\0\0\x0b\x03\0\0\0\x02\0\0\0\x02\0\x01\0\x01\x10\0"s + plenty() /* an IDX array */}) {
    EXPECT_THAT(why_refused(file), says("not a JPEG", "it begins with"));
  }
  Rng rng(1);
  for (int round = 0; round < 20'000; ++round) {
    std::string noise(40, 0);
    for (char& byte : noise) byte = static_cast<char>(rng());
    noise[0] = static_cast<char>(round % 32);  // which begins no other format
    ASSERT_THAT(why_refused(noise), says("not a JPEG"));
  }
}

#ifdef PINFEED_WITH_STB

TEST(Tga, NamesWhatItDoesNotRead) {
  EXPECT_THAT(why_refused(Tga{.type = 3, .bits = 1}.with(plenty())), says("TGA", "1-bit"));
  EXPECT_THAT(why_refused(Tga{.bits = 15}.with(plenty())), says("TGA", "15-bit"));
  EXPECT_THAT(why_refused(Tga{1, 8, 2, 4, 15}.with(plenty())), says("15-bit"));
  EXPECT_THAT(why_refused(Tga{1, 16, 2, 4, 24}.with(plenty())), says("over 256 colours"));
  EXPECT_THAT(why_refused(Tga{1, 8, 2, 257, 24}.with(plenty())), says("over 256 colours"));
  EXPECT_THAT(why_refused(Tga{2, 24, 2, 4, 24}.with(plenty())), says("palette beside"));
}

// Older Pillows refuse the first, and differ on the second.
TEST(Tga, DropsAPalettesAlphaAndShowsBlackPastItsEndAsPillow13Does) {
  EXPECT_THAT(decode_text(Tga{1, 8, 2, 2, 32}.with("\1\2\3\4\5\6\7\0\1\0\2\xff"s)).pixels,
              testing::ElementsAre(7, 6, 5, 3, 2, 1, 0, 0, 0, 0, 0, 0));
}

TEST(Tga, ReadsARunOverTwoRowsButNotPastTheLast) {
  const Tga grey{.type = 11, .bits = 8};
  EXPECT_THAT(decode_text(grey.with("\x82\x07\x00\x09"s)).pixels,
              testing::ElementsAre(7, 7, 7, 7, 7, 7, 7, 7, 7, 9, 9, 9));
  EXPECT_THAT(why_refused(grey.with("\x84\x07")), says("TGA", "past the last pixel"));
}

TEST(Psd, NamesWhatItDoesNotRead) {
  const std::vector<std::pair<Psd, const char*>> kinds{
      {{.version = 2}, "PSB"},
      {{.mode = 0, .bits = 1}, "1-bit"},
      {{.mode = 2}, "palette"},
      {{.mode = 4, .channels = 4}, "CMYK"},
      {{.mode = 7}, "multichannel"},
      {{.mode = 8}, "duotone"},
      {{.mode = 9}, "Lab"},
      {{.mode = 77}, "mode 77"},
      {{.bits = 16}, "16-bit"},
      {{.bits = 32}, "32-bit"},
      {{.compression = 2}, "ZIP"},
      {{.channels = 5, .compression = 1}, "extra channels"},
      {{.mode = 1, .channels = 2, .compression = 1}, "extra channels"},
      {{.channels = 2}, "too few channels"}};
  for (const auto& [kind, name] : kinds)
    EXPECT_THAT(why_refused(kind.with(plenty())), says("PSD", name));
}

TEST(Psd, RefusesRunsThatDoNotFillTheirRow) {
  const Psd grey{.mode = 1, .channels = 1, .compression = 1};
  EXPECT_EQ(decode_text(grey.with("\0\2\0\2\xff\5\xff\6"s)).pixels.back(), 6);
  EXPECT_THAT(why_refused(grey.with("\0\2\0\2\xfe\5\0\6"s)), says("PSD", "row 0"));
  EXPECT_THAT(why_refused(grey.with("\0\2\0\2\xff\5\1\6\7"s)), says("PSD", "row 1"));
}

TEST(Psd, DoesNotCountLayersAsHeader) {
  EXPECT_EQ(decode_text(Psd{.layers = plenty()}.with(plenty()), {.max_header_bytes = 100}).width,
            2);
}

TEST(TgaAndPsd, AreRefusedWithoutTheirLastByte) {
  const TempFolder folder;
  for (const std::string& file : make_images("tga_and_psd", folder)) {
    const std::string bytes = read_file(file);
    EXPECT_THAT(why_refused(bytes.substr(0, bytes.size() - 1)), says("truncated")) << file;
  }
}

TEST(TgaAndPsd, TakeNoMemoryForPixelsThatATinyFileOnlyClaims) {
  const auto peak_kib = [] {
    rusage usage{};
    getrusage(RUSAGE_SELF, &usage);
    return usage.ru_maxrss;
  };
  const long before_kib = peak_kib();
  for (const std::string& file :
       {Tga{.side = 13'000}.with(plenty()), Tga{.type = 10, .side = 13'000}.with(plenty()),
        Psd{.side = 13'000}.with(plenty()), Psd{.side = 13'000, .compression = 1}.with(plenty())}) {
    EXPECT_THAT(why_refused(file), says("truncated"));
  }
  EXPECT_LT(peak_kib() - before_kib, 100'000);  // the pixels would take 660,000
}

#else

TEST(TgaAndPsd, AreRefusedByNameWithoutStbImage) {
  EXPECT_THAT(why_refused(Tga{}.with(plenty())), says("TGA", "libstb-dev"));
  EXPECT_THAT(why_refused(Psd{}.with(plenty())), says("PSD", "libstb-dev"));
}

#endif

}  // namespace
}  // namespace pinfeed::vision::test
