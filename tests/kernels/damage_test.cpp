#include <random>

#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"

namespace pinfeed::test {
namespace {

std::string damaged(std::string file, std::minstd_rand& random) {
  const std::size_t scan = header_of(file).value().scan_begin;
  const std::size_t at = scan + random() % (file.size() - 2 - scan);
  const auto flip = [&](std::size_t byte) {
    file[byte] = static_cast<char>(file[byte] ^ 1 << random() % 8);
  };
  switch (random() % 8) {
    case 0:
      return file.erase(at, 1 + random() % 40);
    case 1:
      return file.insert(at, {'\xFF', static_cast<char>(0xCE + random() % 13)});
    case 2:
      return file.substr(0, at) + "\xFF\xD9";
    case 3:
      return file.insert(at, random() % 700, static_cast<char>(random()));
    case 4:
    case 5:
      flip(random() % scan);
      return file;
    default:
      flip(at);
      return file;
  }
}

/// The part of a whole image's `pixels` that lies in `crop`, black outside.
Pixels cut_out(const Pixels& pixels, const JpegHeader& header, const Rect& crop) {
  Pixels part(std::size_t{3} * crop.width * crop.height);
  for (std::ptrdiff_t y = 0; y < std::min(crop.height, header.height - crop.y); ++y) {
    std::copy_n(pixels.begin() + 3 * ((crop.y + y) * header.width + crop.x),
                3 * std::min(crop.width, header.width - crop.x), part.begin() + 3 * y * crop.width);
  }
  return part;
}

TEST_P(Kernels, RejectADamagedFileOrGiveLibjpegsPixelsWhateverTheCrop) {
  std::minstd_rand random(11);
  std::vector<KernelRow> rows;
  for (const Sampling& sampling : covered_samplings()) {
    for (const int variant : {0, 1, 2, 3}) {
      const int side = variant == 3 ? 300 : 56;
      const std::string file =
          make_jpeg({side, side, sampling, 40 + 19 * variant, variant == 1 ? 3 : 0, variant == 2});
      for (int copy = 0; copy < (variant == 3 ? 12 : 60); ++copy) {
        const std::string bad = damaged(file, random);
        const std::optional<JpegHeader> header = header_of(bad);
        if (!header) continue;
        const auto x = static_cast<int>(random() % header->width * (copy % 2));
        const auto y = static_cast<int>(random() % header->height * (copy % 2));
        rows.push_back({bad, {crop_plan({x, y, 56, 56})}});
      }
    }
  }

  const KernelResult result = run(rows, {rgb_format(56, 56)});
  std::size_t accepted = 0;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (result.rejections[i] != 0) continue;
    ++accepted;
    const std::optional<Pixels> whole = libjpeg_pixels(rows[i].file);
    ASSERT_TRUE(whole) << "libjpeg complains of row " << i;
    const Pixels expected = cut_out(*whole, *header_of(rows[i].file), rows[i].plans[0].crop);
    ASSERT_TRUE(same_bytes(result.bytes[i][0], expected)) << "row " << i;
  }
  EXPECT_GT(accepted, rows.size() / 10);
  EXPECT_LT(accepted, rows.size() / 2);
}

TEST_P(Kernels, RejectDamageFarBelowTheCropAndOnlyInItsOwnRow) {
  const std::string plain = make_jpeg({400, 400});
  const std::string restarts = make_jpeg({400, 400, {}, 85, 10});
  const std::size_t late = plain.find('\x55', plain.size() - 2000);
  const std::size_t marker = restarts.rfind("\xFF\xD3");
  const std::vector<std::string> bad_files{
      plain.substr(0, late) + "\xFF\xD9",
      std::string(plain).insert(plain.size() - 2, "more"),
      std::string(plain).insert(late, "\xFF\xC4"),
      std::string(plain).insert(late, "\xFF\xD0"),
      std::string(plain).insert(late, std::string("\xFF\0\xFF\0\xFF\0\xFF\0", 8)),
      std::string(restarts).replace(marker, 2, "\xFF\xD4"),
      std::string(restarts).erase(marker, 2),
      std::string(restarts).insert(marker, "\xFF\xD3"),
      std::string(restarts).insert(marker, "x"),
  };
  const std::vector plans{crop_plan({0, 0, 16, 16})};
  std::vector<KernelRow> rows;
  std::vector<std::uint32_t> expected;
  for (const std::string& bad : bad_files) {
    rows.insert(rows.end(), {{plain, plans}, {bad, plans}, {restarts, plans}});
    expected.insert(expected.end(), {0, 1, 0});
  }
  EXPECT_EQ(run(rows, {rgb_format(16, 16)}).rejections, expected);
}

TEST_P(Kernels, RejectSamplesOnWhichLibjpegsOwnVersionsDisagree) {
  std::string file = make_jpeg({16, 16, {1}, 100, 0, false, Scene::noise});
  ASSERT_TRUE(decode_whole(file));
  const std::size_t steps = header_of(file).value().components[0].quantisation_at + 1;
  for (const char step : {'\5', '\xF0'}) {
    EXPECT_FALSE(decode_whole(file.replace(steps, 64, 64, step)));
  }
}

}  // namespace
}  // namespace pinfeed::test
