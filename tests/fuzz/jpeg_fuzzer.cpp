// Runs the host build of the JPEG kernels, and the CPU's entropy decoder. Whatever they accept must
// equal libjpeg's pixels.
// library: vision

#include <algorithm>
#include <cstdlib>
#include <functional>
#include <random>
#include <string_view>
#include <vector>

#include <pinfeed/detail/host_kernels.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/vision/image.hpp>

#include "decode/jpeg/jpeg.hpp"
#include "program/view_format.hpp"
#include "table/table_writer.hpp"

namespace {

namespace images = pinfeed::vision::detail;

constexpr std::int64_t kMaxFuzzedPixels = 1 << 20;

/// The whole image half of the time.
images::Rect draw_crop(pinfeed::vision::Size size, std::size_t seed) {
  std::minstd_rand random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  if (below(2) == 0) return {0, 0, size.width, size.height};
  const int x = below(size.width);
  const int y = below(size.height);
  return {x, y, 1 + below(size.width - x), 1 + below(size.height - y)};
}

/// Empty if the kernels reject the file.
std::vector<std::uint8_t> run_kernels(std::span<const std::byte> file,
                                      const images::gpu::JpegHeader& header,
                                      const images::Rect& crop) {
  const pinfeed::vision::Size size = images::size_of_rect(crop);
  const images::ViewFormat format{"image", crop.width, crop.height, 3, true, pinfeed::DType::uint8};
  const images::Operation resample = images::ResampleOp{.crop = crop,
                                                        .resized_width = crop.width,
                                                        .resized_height = crop.height,
                                                        .window = images::whole_rect(size)};
  images::TableWriter writer;
  images::Placement place = format.placement(size);
  place.program = writer.add_program(
      {size, {&resample, 1}},
      writer.add_file(images::FileBytes(file), {nullptr, {header.height, header.width}},
                      {images::Route::gpu, header}));
  place.values = writer.add_data<std::byte>(format.levels());
  writer.place(place);
  std::vector<std::uint8_t> pixels(3 * images::pixel_count(size));
  if (render_by_host_kernels(writer, std::array{reinterpret_cast<std::byte*>(pixels.data())}) == 0)
    pixels.clear();
  return pixels;
}

void compare_entropy_decoders(images::FileBytes file, std::size_t seed) try {
  static images::Scratch<images::Pixel> our_memory;
  static images::Scratch<images::Pixel> their_memory;
  const images::ImageHeader header =
      images::read_image_header(file, {.max_pixels = kMaxFuzzedPixels});
  if (header.codec != &images::kJpegCodec) return;
  const images::Rect crop = draw_crop(header.size, seed);
  const auto ours =
      decode_jpeg_with(images::JpegEntropy::ours, file, header.size, crop, our_memory);
  if (!ours) return;
  try {
    const images::Picture theirs =
        decode_jpeg_with(images::JpegEntropy::libjpeg, file, header.size, crop, their_memory)
            .value();
    for (int y = crop.y; y < crop.y + crop.height; ++y) {
      const images::Pixel* row = ours->at(crop.x, y);
      if (!std::equal(row, row + crop.width, theirs.at(crop.x, y))) std::abort();
    }
  } catch (const pinfeed::SampleError&) {
    std::abort();
  }
} catch (const pinfeed::SampleError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const std::span<const std::byte> file = std::as_bytes(std::span(data, size));
  const std::size_t seed =
      std::hash<std::string_view>{}({reinterpret_cast<const char*>(data), size});
  compare_entropy_decoders(images::FileBytes(file), seed);
  const auto header = images::gpu::read_covered_header(file);
  if (!header || std::int64_t{header->width} * header->height > kMaxFuzzedPixels) return 0;
  const images::Rect crop = draw_crop({header->height, header->width}, seed);
  const std::vector<std::uint8_t> pixels = run_kernels(file, *header, crop);
  if (pixels.empty()) return 0;

  // An exception here is a finding too: the CPU refuses what the kernels accept.
  const pinfeed::vision::Image whole = pinfeed::vision::decode_image(file);
  const std::ptrdiff_t row_bytes = std::ptrdiff_t{3} * crop.width;
  for (std::ptrdiff_t y = 0; y < crop.height; ++y) {
    const auto row = pixels.begin() + y * row_bytes;
    const auto expected = whole.pixels.begin() + 3 * ((crop.y + y) * whole.width + crop.x);
    if (!std::equal(row, row + row_bytes, expected)) std::abort();
  }
  return 0;
}
