#include <zlib.h>

#include "decode/decoder.hpp"
#include "kernels/kernels.hpp"
#include "kernels/png_files.hpp"
#include "support/files.hpp"

namespace pinfeed::test {
namespace {

using Content = PngSpec::Content;

bool is_for_gpu(const std::string& file) {
  return choose_decoder(vision::detail::FileBytes(file)).route == vision::detail::Route::gpu;
}

Pixels crop_of(const MadePng& png, Rect crop) {
  Pixels pixels;
  for (std::ptrdiff_t y = crop.y; y < crop.y + crop.height; ++y) {
    const auto row = png.pixels.begin() + 3 * (y * png.spec.width + crop.x);
    pixels.insert(pixels.end(), row, row + std::ptrdiff_t{3} * crop.width);
  }
  return pixels;
}

/// A deflate stream, bit by bit.
class DeflateWriter {
 public:
  DeflateWriter& number(unsigned value, int bits) {
    for (int i = 0; i < bits; ++i, ++count_) {
      if (count_ % 8 == 0) bytes_ += '\0';
      bytes_.back() = static_cast<char>(bytes_.back() | (value >> i & 1) << count_ % 8);
    }
    return *this;
  }
  DeflateWriter& code(std::string_view bits) {
    for (const char bit : bits) number(bit == '1' ? 1 : 0, 1);
    return *this;
  }

  /// A row of black pixels, with the Adler-32 that it should have.
  std::string as_png(int width) const {
    MadePng png = make_png({.width = width, .height = 1, .colour = PngColour::grey});
    png.rows.assign(1 + width, 0);
    png.compress();
    png.stream.replace(2, png.stream.size() - 6, bytes_);
    return png.file();
  }

 private:
  std::string bytes_;
  int count_ = 0;
};

TEST_P(Kernels, GiveThePixelsThatAPngOfAnyKindWasMadeOf) {
  Rng rng(1);
  for (int round = 0; round < 150; ++round) {
    const MadePng png = make_png(draw_png_spec(rng, round % 10 == 0 ? 300 : 40));
    ASSERT_TRUE(same_bytes(decode_whole(png.file()).value_or(Pixels()), png.pixels)) << round;
  }
}

TEST_P(Kernels, CropPngsInRoundsThatReuseTheScratchMemory) {
  Rng rng(2);
  std::vector<KernelRow> rows;
  std::vector<Pixels> expected;
  for (int row = 0; row < 40; ++row) {
    PngSpec spec = draw_png_spec(rng, 40);
    spec.width += 11;
    spec.height = 5 * spec.height + 7;
    const MadePng png = make_png(spec);
    const Rect crop{static_cast<int>(rng() % (spec.width - 10)),
                    static_cast<int>(rng() % (spec.height - 6)), 11, 7};
    rows.push_back({png.file(), {crop_plan(crop)}});
    expected.push_back(crop_of(png, crop));
  }
  const KernelResult result = run(rows, {rgb_format(11, 7)}, 1 << 20);
  EXPECT_GT(result.rounds, 1U);
  EXPECT_LT(result.rounds, 20U);
  for (std::size_t row = 0; row < rows.size(); ++row) {
    EXPECT_EQ(result.rejections[row], 0U);
    EXPECT_TRUE(same_bytes(result.bytes[row][0], expected[row])) << row;
  }
}

TEST_P(Kernels, InflateLongStreamsOfEachKindOfBlock) {
  for (const Content content : {Content::photo, Content::noise, Content::patches}) {
    MadePng png = make_png({.width = 400, .height = 200, .content = content});
    for (const auto& [level, strategy, memory_level] : {std::array{0, 0, 8},
                                                        {1, 0, 9},
                                                        {6, 0, 5},
                                                        {6, Z_HUFFMAN_ONLY, 9},
                                                        {6, Z_RLE, 8},
                                                        {6, Z_FIXED, 8}}) {
      png.spec.level = level;
      png.spec.strategy = strategy;
      png.spec.memory_level = memory_level;
      png.compress();
      EXPECT_TRUE(same_bytes(decode_whole(png.file()).value_or(Pixels()), png.pixels))
          << level << " " << strategy;
    }
  }
}

TEST_P(Kernels, FollowCopiesOfCopiesFurtherBackThanALinkReaches) {
  MadePng png = make_png({.width = 300, .height = 700, .filter = 0});
  for (std::size_t at = 901; at < png.rows.size(); ++at) png.rows[at] = png.rows[at - 901];
  png.compress();
  EXPECT_TRUE(same_bytes(decode_whole(png.file()).value(), libpng_pixels(png.file()).value()));
}

TEST_P(Kernels, PassByBlocksThatAreOnlyThePixelsOfAStoredPng) {
  MadePng png =
      make_png({.width = 16000, .height = 3, .colour = PngColour::grey, .filter = 0, .level = 0});
  const std::string inner = make_png({.width = 100, .height = 100, .memory_level = 5}).stream;
  for (const std::size_t row : {0, 1, 2}) png.rows.replace(1 + 16001 * row, 16000, inner, 0, 16000);
  png.compress();
  EXPECT_TRUE(same_bytes(decode_whole(png.file()).value(), libpng_pixels(png.file()).value()));
}

TEST_P(Kernels, TakeAPngWithAFlushAfterEachLongRowAndGiveUpOnThousandsOfTinyBlocks) {
  const MadePng long_rows = make_png({.width = 900, .height = 100, .flush = Z_SYNC_FLUSH});
  EXPECT_EQ(decode_whole(long_rows.file()), long_rows.pixels);
  EXPECT_FALSE(is_for_gpu(make_png({.width = 200, .height = 200, .flush = Z_SYNC_FLUSH}).file()));
  EXPECT_FALSE(decode_whole(make_png({.width = 2, .height = 3000, .flush = Z_BLOCK}).file()));

  DeflateWriter empty_blocks;
  for (int i = 0; i < 100'000; ++i) empty_blocks.number(2, 3).code("0000000");
  const std::string file = empty_blocks.number(3, 3).code("00110000001100000000000").as_png(1);
  EXPECT_TRUE(libpng_pixels(file));
  EXPECT_FALSE(decode_whole(file));
}

TEST_P(Kernels, TakeAStoredPngWhosePixelsLookLikeFlushes) {
  MadePng png = make_png({.width = 400, .colour = PngColour::grey, .filter = 0, .level = 0});
  for (std::size_t at = 1; at < 400; at += 4) png.rows.replace(at, 4, "\0\0\xff\xff", 4);
  png.compress();
  ASSERT_TRUE(is_for_gpu(png.file()));
  EXPECT_EQ(decode_whole(png.file()), libpng_pixels(png.file()));
  EXPECT_FALSE(is_for_gpu(make_png({.level = 0, .flush = Z_SYNC_FLUSH}).file()));
}

TEST_P(Kernels, RejectTheCodesAndDistancesThatZlibRefuses) {
  const auto accept = [](const DeflateWriter& stream, int width) {
    const std::optional<Pixels> pixels = decode_whole(stream.as_png(width));
    EXPECT_EQ(pixels, libpng_pixels(stream.as_png(width)));
    return pixels.has_value();
  };
  // In the fixed code: a zero, a match, and the end.
  const auto fixed = [](const char* length, const char* distance) {
    return DeflateWriter()
        .number(3, 3)
        .code("00110000")
        .code(length)
        .code(distance)
        .code("0000000");
  };
  EXPECT_TRUE(accept(fixed("11000101", "00000"), 258));
  EXPECT_FALSE(accept(fixed("11000110", "00000"), 258));
  EXPECT_FALSE(accept(fixed("11000101", "11110"), 258));
  EXPECT_FALSE(accept(fixed("11000101", "00001"), 258));

  // Zero has the code 0, the end 10, and a length of three 11. The one distance has the code 0.
  const auto dynamic = [](const char* distance) {
    DeflateWriter stream;
    stream.number(5, 3).number(1, 5).number(0, 5).number(14, 4);
    for (int place = 0; place < 18; ++place)
      stream.number(place == 2 ? 1 : place == 15 || place == 17 ? 2 : 0, 3);
    stream.code("10").code("0").number(127, 7).code("0").number(106, 7).code("111110");
    return stream.code("011").code(distance).code("10");
  };
  EXPECT_TRUE(accept(dynamic("0"), 3));
  EXPECT_FALSE(accept(dynamic("1"), 3));
}

TEST_P(Kernels, AcceptADamagedPngOnlyIfLibpngGivesTheSamePixels) {
  Rng rng(3);
  int accepted = 0;
  int rejected = 0;
  for (int round = 0; round < 600; ++round) {
    const std::string file =
        damaged_png(make_png(draw_png_spec(rng, round % 20 == 0 ? 150 : 24)), rng);
    if (!is_for_gpu(file)) continue;
    const std::optional<Pixels> pixels = decode_whole(file);
    ASSERT_TRUE(!pixels || pixels == libpng_pixels(file)) << round;
    ++(pixels ? accepted : rejected);
  }
  EXPECT_GT(accepted, 30);
  EXPECT_GT(rejected, 300);
}

TEST_P(Kernels, NoticeDamageBelowTheCropOfAPng) {
  MadePng png = make_png({.height = 300});
  png.rows[png.rows.size() / 300 * 299] = 5;
  png.compress();
  EXPECT_EQ(run({{png.file(), {crop_plan({0, 0, 4, 4})}}}, {rgb_format(4, 4)}).rejections[0], 1U);
}

TEST_P(Kernels, GiveLibpngsPixelsForEveryRealPngWithoutInterlacing) {
  const auto folder = real_data("images");
  if (!folder) GTEST_SKIP() << "no real images";
  for (const auto& entry : std::filesystem::recursive_directory_iterator(*folder)) {
    if (!entry.is_regular_file()) continue;
    const std::string file = read_file(entry.path());
    if (!file.starts_with("\x89PNG")) continue;
    const bool is_interlaced = file.at(28) != 0;
    EXPECT_TRUE((is_for_gpu(file) ? decode_whole(file) : std::nullopt) ==
                (is_interlaced ? std::nullopt : libpng_pixels(file)))
        << entry.path();
  }
}

}  // namespace
}  // namespace pinfeed::test
