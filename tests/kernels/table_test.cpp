// Tables that only offload writes: programs with two inputs, and every kind of placement.

#include <pinfeed/rng.hpp>

#include "kernels/jpeg_files.hpp"
#include "kernels/kernels.hpp"
#include "program/program_builder.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::test {
namespace {

namespace images = vision::detail;
using Words = std::vector<std::uint16_t>;

constexpr int kWidth = 24;
constexpr int kHeight = 12;

/// Two JPEGs and a canvas, in a table and as plain arrays.
class Tables : public Kernels {
 protected:
  Tables() {
    for (const std::string& file : files_) {
      const images::FileBytes bytes(file);
      const images::ImageHeader header = read_image_header(bytes, {});
      builder_.start_from_source(header.size);
      writer_.add_program(builder_.finish(),
                          writer_.add_file(bytes, header, choose_decoder(bytes)));
      pixels_.push_back(libjpeg_pixels(file).value());
    }
  }

  int level(int image, int x, int y, int channel) const {
    return pixels_[image][3 * (y * kWidth + x) + channel];
  }

  images::Extent add_noise(std::size_t count, Words& values) {
    Rng rng(count);
    values.resize(count);
    for (std::uint16_t& value : values) value = static_cast<std::uint16_t>(rng());
    return writer_.add_data<std::uint16_t>(values);
  }

  void expect_everywhere(const Words& expected) {
    const auto* first = reinterpret_cast<const std::uint8_t*>(expected.data());
    const Pixels bytes(first, first + 2 * expected.size());
    writer_.add_tensor(bytes.size());
    Pixels on_cpu(bytes.size());
    writer_.render(std::array{reinterpret_cast<std::byte*>(on_cpu.data())});
    EXPECT_TRUE(same_bytes(on_cpu, bytes));
    for (const std::size_t budget : {std::size_t{1}, LaunchPlan::kScratchBudgetBytes})
      EXPECT_TRUE(same_bytes(run_table(writer_, budget), bytes)) << "with a budget of " << budget;
  }

  std::array<std::string, 2> files_{make_jpeg({kWidth, kHeight}),
                                    make_jpeg({kWidth, kHeight, {3, 1, 1}, 30})};
  std::vector<Pixels> pixels_;
  images::ProgramBuilder builder_;
  images::TableWriter writer_;
};

TEST_P(Tables, CutAPartIntoRowsOfPatchesInLayersOverAFill) {
  // As image[c, 2 + y, 3 + x].reshape(2, 2, 4, 2, 2, 3).permute(1, 3, 4, 0, 2, 5), and 8 more.
  Words levels;
  Words fill;
  Words elements;
  writer_.place({.content = images::Content::elements,
                 .element_bytes = 2,
                 .part = {0, 0, 2, 3},
                 .layer = 2,
                 .offset = 195,
                 .across = {{-1}},
                 .down = {{-7}},
                 .values = add_noise(6, elements)});
  writer_.place({.element_bytes = 2,
                 .first_channel = 1,
                 .channels = 2,
                 .program = 1,
                 .part = {3, 2, 12, 8},
                 .layer = 1,
                 .channel_stride = 12,
                 .across = {{1, 24, 48}, {3, 2}},
                 .down = {{3, 96, 0}, {4, 2}},
                 .values = add_noise(512, levels)});
  writer_.place({.content = images::Content::constant,
                 .element_bytes = 2,
                 .part = {0, 0, 200, 1},
                 .across = {{1}},
                 .values = add_noise(1, fill)});

  Words expected(200, fill[0]);
  for (int i = 0; i < 192; ++i) {
    const int channel = i / 12 % 2;
    const int x = i / 24 % 4 * 3 + i % 3;
    const int y = i / 96 * 4 + i / 3 % 4;
    expected[i] = levels[256 * channel + level(1, 3 + x, 2 + y, 1 + channel)];
  }
  for (int i = 0; i < 6; ++i) expected[195 - i % 2 - i / 2 * 7] = elements[i];
  expect_everywhere(expected);
}

TEST_P(Tables, LookUpAPhotoTogetherWithACanvasOnWhichAnotherIsPasted) {
  builder_.start_from_result({0, 0});
  builder_.crop({0, 0, kWidth, kHeight}, images::rgb_pixel(7, 8, 9));
  builder_.add(images::PasteOp{5, -2});
  builder_.add(images::SolarizeOp{0});
  Words pairs;
  writer_.place({.content = images::Content::pixel_pairs,
                 .element_bytes = 2,
                 .channels = 3,
                 .program = 0,
                 .partner = writer_.add_program(builder_.finish(), {}, 1),
                 .part = {0, 0, kWidth, kHeight},
                 .channel_stride = 1,
                 .across = {{3}},
                 .down = {{std::int64_t{3} * kWidth}},
                 .values = add_noise(std::size_t{3} * 65536, pairs)});

  Words expected;
  for (int i = 0; i < 3 * kWidth * kHeight; ++i) {
    const int c = i % 3;
    const int x = i / 3 % kWidth;
    const int y = i / 3 / kWidth;
    const int pasted = x >= 5 && y + 2 < kHeight ? level(1, x - 5, y + 2, c) : 7 + c;
    expected.push_back(pairs[65536 * c + 256 * level(0, x, y, c) + 255 - pasted]);
  }
  expect_everywhere(expected);
}

INSTANTIATE_TEST_SUITE_P(Host, Tables, ::testing::Values(Processor::host));
INSTANTIATE_TEST_SUITE_P(Gpu, Tables, ::testing::Values(Processor::gpu));

}  // namespace
}  // namespace pinfeed::test
