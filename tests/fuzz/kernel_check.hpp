#pragma once

#include <algorithm>
#include <cstdlib>
#include <random>
#include <vector>

#include <pinfeed/detail/host_kernels.hpp>
#include <pinfeed/vision/image.hpp>

#include "program/view_format.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::fuzz {

namespace images = vision::detail;

inline constexpr std::size_t kMaxFuzzedPixels = 1 << 20;

/// The whole image half of the time.
inline images::Rect draw_crop(vision::Size size, std::size_t seed) {
  std::minstd_rand random(seed);
  const auto below = [&](int limit) { return static_cast<int>(random() % limit); };
  if (below(2) == 0) return {0, 0, size.width, size.height};
  const int x = below(size.width);
  const int y = below(size.height);
  return {x, y, 1 + below(size.width - x), 1 + below(size.height - y)};
}

/// Empty if the kernels reject the file.
inline std::vector<std::uint8_t> run_kernels(images::FileBytes file, const images::Decoder& decoder,
                                             vision::Size stored, const images::Rect& crop) {
  const vision::Size size = images::size_of_rect(crop);
  const images::ViewFormat format{"image", crop.width, crop.height, 3, true, DType::uint8};
  const images::Operation resample = images::ResampleOp{.crop = crop,
                                                        .resized_width = crop.width,
                                                        .resized_height = crop.height,
                                                        .window = images::whole_rect(size)};
  images::TableWriter writer;
  images::Placement place = format.placement(size);
  place.program =
      writer.add_program({size, {&resample, 1}}, writer.add_file(file, {nullptr, stored}, decoder));
  place.values = writer.add_data<std::byte>(format.levels());
  writer.place(place);
  std::vector<std::uint8_t> pixels(3 * images::pixel_count(size));
  if (render_by_host_kernels(writer, std::array{reinterpret_cast<std::byte*>(pixels.data())}) == 0)
    pixels.clear();
  return pixels;
}

/// Runs the host build of the kernels, and aborts unless what they accept has the CPU's pixels.
inline void compare_kernels(images::FileBytes file, std::size_t seed) {
  const images::Decoder decoder = images::choose_decoder(file);
  const vision::Size size = decoder.has_png()
                                ? vision::Size(decoder.png.height, decoder.png.width)
                                : vision::Size(decoder.jpeg.height, decoder.jpeg.width);
  if (decoder.route != images::Route::gpu || images::pixel_count(size) > kMaxFuzzedPixels) return;
  const images::Rect crop = draw_crop(size, seed);
  const std::vector<std::uint8_t> pixels = run_kernels(file, decoder, size, crop);
  if (pixels.empty()) return;

  // An exception here is a finding too: the CPU refuses what the kernels accept.
  const vision::Image whole = vision::decode_image(std::as_bytes(std::span(file.text())));
  const std::ptrdiff_t row_bytes = std::ptrdiff_t{3} * crop.width;
  for (std::ptrdiff_t y = 0; y < crop.height; ++y) {
    const auto row = pixels.begin() + y * row_bytes;
    const auto expected = whole.pixels.begin() + 3 * ((crop.y + y) * whole.width + crop.x);
    if (!std::equal(row, row + row_bytes, expected)) std::abort();
  }
}

}  // namespace pinfeed::fuzz
