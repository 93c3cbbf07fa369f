// Small files that ask for a great deal of work.

#include <zlib.h>

#include <map>

#include "../kernels/jpeg_files.hpp"
#include "datasets/annotations/coco.hpp"
#include "decode/codec.hpp"
#include "decode/jpeg/baseline.hpp"
#include "reference.hpp"
#include "steps/view_drawer.hpp"

namespace pinfeed::vision::test {
namespace {

using std::string_literals::operator""s;

std::string repeated(std::string_view text, std::size_t count) {
  std::string all;
  for (; count > 0; --count) all += text;
  return all;
}

std::string little_endian(std::size_t value, int bytes) {
  std::string text;
  for (int i = 0; i < bytes; ++i) text += static_cast<char>(value >> 8 * i);
  return text;
}

std::string big_endian(std::size_t value) {
  const std::string text = little_endian(value, 4);
  return {text.rbegin(), text.rend()};
}

std::string limit_met_by(std::string_view file, const DecodeOptions& options = {}) {
  return error_of<SampleError>([&] { decode_text(file, options); });
}

/// A grey picture of 8 x 8 pixels, whose scans are empty and each have the first channel.
std::string jpeg_of_scans(char frame_marker, int channels, std::size_t scans) {
  std::string file = "\xff\xd8\xff\xdb\0\x43\0"s + std::string(64, 1);
  file += "\xff\xc4\0\x14\0\x01"s + std::string(16, 0);
  file += "\xff"s + frame_marker + '\0' + static_cast<char>(8 + 3 * channels) + "\x08\0\x08\0\x08"s;
  file += static_cast<char>(channels);
  for (int id = 1; id <= channels; ++id) file += static_cast<char>(id) + "\x11\0"s;
  const char last_coefficient = (frame_marker & 2) != 0 ? 0 : 63;
  // An end marker in a comment ends nothing, and a scan's marker in one starts nothing.
  const std::string scan = "\xff\xda\0\x08\x01\x01\0\0"s + last_coefficient + '\0' +
                           "\xff\xff\xfe\0\x06\xff\xd9\xff\xda"s;
  return file + repeated(scan, scans) + "\xff\xd9";
}

TEST(WorkLimits, AJpegOfAnyCodingHasAtMost256Scans) {
  for (const auto& [marker, channels] :
       {std::pair('\xc2', 1), {'\xca', 1}, {'\xc0', 3}, {'\xc9', 3}}) {
    SCOPED_TRACE(marker & 0xff);
    const std::string most = jpeg_of_scans(marker, channels, 256);
    EXPECT_EQ(decode_text(most).width, 8);
    EXPECT_EQ(decode_text(most + most).width, 8) << "a further picture, as in an MPO file";
    EXPECT_THAT(limit_met_by(jpeg_of_scans(marker, channels, 257)), says("more than 256 scans"));
  }
}

TEST(WorkLimits, ALargeJpegHasFewerScans) {
  const auto read_header = [](std::size_t side, std::size_t scans) {
    std::string file = jpeg_of_scans('\xc2', 1, scans);
    file.replace(file.find("\xff\xc2") + 5, 4, big_endian(side << 16 | side));
    detail::read_image_header(detail::FileBytes(file), {.max_pixels = SIZE_MAX});
  };
  for (const auto& limit : {std::pair(4000, 256), {8000, 96}, {60'000, 32}}) {
    EXPECT_NO_THROW(read_header(limit.first, limit.second));
    EXPECT_THAT(error_of<SampleError>([&] { read_header(limit.first, limit.second + 1); }),
                says(std::to_string(limit.second) + " scans"));
  }
}

TEST(WorkLimits, TheCacheRewritesAJpegOfAMillionSegmentsAndKeepsOnlyItsOrientation) {
  const std::string plain = pinfeed::test::make_jpeg({.progressive = true});
  const std::string file = "\xff\xd8" + repeated("\xff\xe1\0\x02"s, 1'000'000) + plain.substr(2);
  const std::vector<std::byte> baseline = detail::as_baseline(std::as_bytes(std::span(file)), 6);
  EXPECT_LT(baseline.size(), 2 * plain.size());
  EXPECT_TRUE(decode_image(baseline).pixels == pinfeed::test::libjpeg_pixels(plain).value());
  EXPECT_EQ(decode_image(baseline, {.exif_orientation = true}).width, 48);
}

/// A zlib stream, without an end, of that many MiB of zeros.
std::string packed_zeros(std::size_t mebibytes) {
  z_stream stream{};
  deflateInit(&stream, Z_BEST_COMPRESSION);
  std::string zeros(1 << 20, 0);
  std::string packed(1 << 12, 0);
  stream.next_in = reinterpret_cast<Bytef*>(zeros.data());
  stream.avail_in = static_cast<uInt>(zeros.size());
  stream.next_out = reinterpret_cast<Bytef*>(packed.data());
  stream.avail_out = static_cast<uInt>(packed.size());
  deflate(&stream, Z_FULL_FLUSH);
  packed.resize(stream.total_out);
  deflateEnd(&stream);
  return packed.substr(0, 2) + repeated(packed.substr(2), mebibytes);
}

std::string png_chunk(const std::string& named) {
  const auto* bytes = reinterpret_cast<const Bytef*>(named.data());
  return big_endian(named.size() - 4) + named + big_endian(crc32_z(0, bytes, named.size()));
}

/// Three black pixels by two. Far more zeros follow them, up to the end of the file.
std::string endless_png(const std::string& chunks, bool is_interlaced = false) {
  return "\x89PNG\r\n\x1a\n" +
         png_chunk("IHDR\0\0\0\x03\0\0\0\x02\x08\0\0\0"s + static_cast<char>(is_interlaced)) +
         chunks + png_chunk("IDAT" + packed_zeros(100));
}

TEST(WorkLimits, APngIsUnpackedNoFurtherThanItsLastRow) {
  // To go on would be to find that the file is truncated.
  for (const bool is_interlaced : {false, true}) {
    EXPECT_EQ(decode_text(endless_png("", is_interlaced)).pixels, std::vector<std::uint8_t>(18));
  }
}

TEST(WorkLimits, OfAPngsTextOnlyTheOrientationIsUnpackedAndWithinTheHeaderLimit) {
  const std::string bomb = "\0\0"s + packed_zeros(2);
  const DecodeOptions options{.exif_orientation = true, .max_header_bytes = 1 << 20};
  const std::string others = png_chunk("iCCPprofile" + bomb) + png_chunk("zTXtComment" + bomb);
  EXPECT_EQ(decode_text(endless_png(others), options).width, 3);
  for (const char* key : {"zTXtXML:com.adobe.xmp", "zTXtRaw profile type exif"}) {
    const std::string file = endless_png(png_chunk(key + bomb));
    EXPECT_THAT(limit_met_by(file, options), says("max_header_bytes"));
    EXPECT_EQ(decode_text(file, {.max_header_bytes = 1 << 20}).width, 3);
  }
}

struct TiffTag {
  std::size_t value = 0;
  /// If over 1, `value` is where they lie.
  std::size_t count = 1;
};

/// 8-bit grey. `body` lies at byte 8, and the directory names itself as the next.
std::string tiff_with(const std::string& body, std::map<int, TiffTag> tags) {
  tags.insert({{258, {8}}, {262, {1}}});
  const std::string start = little_endian(8 + body.size(), 4);
  std::string file = "II*\0"s + start + body + little_endian(tags.size(), 2);
  for (const auto& [number, tag] : tags) {
    file += little_endian(number, 2) + little_endian(4, 2) + little_endian(tag.count, 4) +
            little_endian(tag.value, 4);
  }
  return file + start;
}

std::map<int, TiffTag> tags_of_one_pixel() {
  return {{256, {1}}, {257, {1}}, {273, {8}}, {279, {1}}};
}

TEST(WorkLimits, ATiffWhoseDirectoriesFormALoopGivesItsFirstPage) {
  EXPECT_THAT(decode_text(tiff_with("ab", tags_of_one_pixel())).pixels, testing::Each('a'));
}

TEST(WorkLimits, TheTagsOfATiffAreReadNoFurtherThanTheHeaderLimit) {
  std::map<int, TiffTag> tags = tags_of_one_pixel();
  for (int number = 60'000; number < 60'200; ++number) tags[number] = {8, 1 << 18};
  EXPECT_THAT(limit_met_by(tiff_with(std::string(1 << 20, 0), tags), {.max_header_bytes = 3 << 19}),
              says("at least 2", "MiB", "max_header_bytes"));
}

/// One pixel wide. Each of its pieces is the same `packed` bytes, as PackBits.
std::string tiff_of_equal_pieces(std::size_t count, const std::string& packed, int offsets_tag,
                                 int sizes_tag, std::map<int, TiffTag> tags) {
  tags.insert(
      {{256, {1}}, {259, {32773}}, {offsets_tag, {8, count}}, {sizes_tag, {8 + 4 * count, count}}});
  return tiff_with(repeated(little_endian(8 + 8 * count, 4), count) +
                       repeated(little_endian(packed.size(), 4), count) + packed,
                   tags);
}

TEST(WorkLimits, StripsOfATiffMayShareBytesUpToTheFileLimit) {
  const auto file_of = [](std::size_t rows, std::size_t idle_bytes) {
    return tiff_of_equal_pieces(rows, std::string(idle_bytes, '\x80') + "\0a"s, 273, 279,
                                {{257, {rows}}, {278, {1}}});
  };
  EXPECT_EQ(decode_text(file_of(100, 1000)).pixels, std::vector<std::uint8_t>(300, 'a'));
  EXPECT_THAT(limit_met_by(file_of(100'000, 500'000)), says("overlap", "max_file_bytes"));
}

TEST(WorkLimits, TheTilesOfATiffCoverAtMostFourTimesThePixelLimit) {
  const std::string file = tiff_of_equal_pieces(10, repeated("\x81z", 128), 324, 325,
                                                {{257, {160}}, {322, {1024}}, {323, {16}}});
  EXPECT_EQ(decode_text(file, {.max_pixels = 40'960}).pixels, std::vector<std::uint8_t>(480, 'z'));
  EXPECT_THAT(limit_met_by(file, {.max_pixels = 40'959}), says("163840 pixels", "max_pixels"));
}

TEST(WorkLimits, GifExtensionsAndPnmCommentsCountAsHeader) {
  const std::string gif = "GIF89a\x01\0\x01\0\0\0\0"s + repeated("!\xfe\x01x\0"s, 1000) +
                          ",\0\0\0\0\x01\0\x01\0\0\x02\x02\x44\x01\0;"s;
  for (const std::string& file : {gif, "P5\n" + repeated("# no\n", 1000) + "1 1 255\n\0"s}) {
    EXPECT_EQ(decode_text(file).pixels, std::vector<std::uint8_t>(3));
    EXPECT_THAT(limit_met_by(file, {.max_header_bytes = 4000}), says("max_header_bytes"));
  }
}

TEST(WorkLimits, TheRowsThatAResizeHoldsCountAsAnImage) {
  const auto plan = [](const std::vector<Step>& steps, std::size_t max_pixels) {
    detail::ViewDrawer().draw(steps, {1000, 10}, 1, Rng(), {.max_pixels = max_pixels});
  };
  const ResizeTo widen{.size = {10, 1000}};
  EXPECT_NO_THROW(plan({widen}, 1'000'000));
  EXPECT_THAT(error_of<SampleError>([&] { plan({widen}, 999'999); }),
              says("1000 x 1000", "max_pixels"));
  EXPECT_NO_THROW(plan({widen, CenterCrop{{10, 10}}}, 10'000));
  EXPECT_NO_THROW(plan({ResizeTo{.size = {1000, 1000}}}, 10'000)) << "they are the result";
}

TEST(WorkLimits, ACocoFilesMasksAndUnknownMembersArePassedOver) {
  const std::string objects = "[" + repeated("{},", 500'000) + "{}]";
  const auto json_with = [](const std::string& members) {
    return R"({"images": [{"id": 1, "file_name": "a"}], "annotations": [{)" + members +
           R"(, "image_id": 1, "category_id": 7, "bbox": [1, 2, 3, 4]}]})";
  };
  const detail::CocoIndex index(
      json_with(R"("segmentation": {"size": [1000000, 1000000], "counts": [1, 999999999999]},)"
                R"("parts": {"bbox": )" +
                objects + "}"),
      "a.json");
  ASSERT_EQ(index.objects.size(), 1U);
  EXPECT_EQ(index.objects[0].label, 7);
  EXPECT_THAT(
      error_of([&] { detail::CocoIndex(json_with(R"("keypoints": )" + objects), "a.json"); }),
      says("annotations[0].keypoints must be"));
}

}  // namespace
}  // namespace pinfeed::vision::test
