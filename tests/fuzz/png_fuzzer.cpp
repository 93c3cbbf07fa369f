// Runs the host build of the PNG kernels, and the CPU's fast path. Both must give libpng's pixels.
// library: vision

#include <functional>
#include <string_view>

#include <pinfeed/error.hpp>

#include "decode/png/libpng_reader.hpp"
#include "kernel_check.hpp"

namespace {

using namespace pinfeed::fuzz;

void compare_with_libpng(images::FileBytes file, std::size_t seed) try {
  static images::Scratch<images::Pixel> our_memory;
  static images::Scratch<images::Pixel> their_memory;
  const images::ImageHeader header =
      images::read_image_header(file, {.max_pixels = kMaxFuzzedPixels});
  const images::Rect crop = draw_crop(header.size, seed);
  const images::Picture ours = header.codec->decode(file, header, crop, our_memory);
  const images::Picture theirs = decode_with_libpng(file, header.size, their_memory);
  const auto same_colour = [](images::Pixel a, images::Pixel b) { return (a ^ b) << 8 == 0; };
  for (int y = crop.y; y < crop.y + crop.height; ++y) {
    const images::Pixel* row = ours.at(crop.x, y);
    if (!std::equal(row, row + crop.width, theirs.at(crop.x, y), same_colour)) std::abort();
  }
} catch (const pinfeed::SampleError&) {  // NOLINT(bugprone-empty-catch): a refusal is no finding
}

}  // namespace

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  const images::FileBytes file(data, size);
  if (!images::is_png(file)) return 0;
  const std::size_t seed = std::hash<std::string_view>{}(file.text());
  compare_with_libpng(file, seed);
  compare_kernels(file, seed);
  return 0;
}
