// Runs the host build of the JPEG kernels, and the CPU's entropy decoder. Whatever they accept must
// equal libjpeg's pixels.
// library: vision

#include <functional>
#include <string_view>

#include <pinfeed/error.hpp>

#include "decode/jpeg/jpeg.hpp"
#include "kernel_check.hpp"

namespace {

using namespace pinfeed::fuzz;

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
  compare_kernels(images::FileBytes(file), seed);
  return 0;
}
