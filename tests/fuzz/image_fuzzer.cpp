// Decodes a file of any format. The seeds are TGA and PSD, whose decoder trusts our checks.
// library: vision

#include <pinfeed/error.hpp>
#include <pinfeed/vision/image.hpp>

extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) try {
  pinfeed::vision::decode_image(std::as_bytes(std::span(data, size)), {.max_pixels = 1 << 20});
  return 0;
} catch (const pinfeed::SampleError&) {
  return 0;
}
