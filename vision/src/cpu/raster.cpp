#include "cpu/raster.hpp"

#include <fmt/core.h>

#include <pinfeed/error.hpp>

#include "cpu/field_writer.hpp"

namespace pinfeed::vision::detail {

Image to_image(const Raster& raster, int channels) {
  Image image{raster.size.width, raster.size.height, channels, {}};
  image.pixels.resize(pixel_count(raster.size) * static_cast<std::size_t>(channels));
  write_interleaved(raster, channels, image.pixels.data());
  return image;
}

Raster to_raster(const Image& image, Scratch<Pixel>& memory) {
  const Raster raster = Raster::allocate({image.height, image.width}, memory);
  const std::uint8_t* in = image.pixels.data();
  for (std::size_t i = 0; i < pixel_count(raster.size); ++i, in += image.channels) {
    raster.pixels[i] = image.channels == 1 ? grey_pixel(*in) : rgb_pixel(in[0], in[1], in[2]);
  }
  return raster;
}

void check_consistent(const Image& image, const char* subject) {
  const auto fits = [](int side) { return side >= 1 && side <= kMaxSide; };
  if (fits(image.width) && fits(image.height) && (image.channels == 1 || image.channels == 3) &&
      image.pixels.size() ==
          pixel_count({image.height, image.width}) * static_cast<std::size_t>(image.channels)) {
    return;
  }
  throw Error(fmt::format(
      "{} is {} x {} with {} channels, and holds {} bytes.\n  Give it sides of 1 to "
      "{}, 1 or 3 channels, and width x height x channels bytes.",
      subject, image.width, image.height, image.channels, image.pixels.size(), kMaxSide));
}

}  // namespace pinfeed::vision::detail
