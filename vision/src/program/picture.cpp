#include "program/picture.hpp"

#include <fmt/core.h>

#include <pinfeed/error.hpp>

namespace pinfeed::vision::detail {

Image to_image(const Picture& picture, int channels) {
  Image image{picture.size.width, picture.size.height, channels, {}};
  image.pixels.resize(pixel_count(picture.size) * static_cast<std::size_t>(channels));
  std::uint8_t* out = image.pixels.data();
  for (int y = 0; y < image.height; ++y) {
    const Pixel* row = picture.at(0, y);
    for (int x = 0; x < image.width; ++x) {
      for (int c = 0; c < channels; ++c) *out++ = channel_of(row[x], c);
    }
  }
  return image;
}

Picture to_picture(const Image& image, Scratch<Pixel>& memory) {
  const Picture picture = Picture::allocate({image.height, image.width}, memory);
  const std::uint8_t* in = image.pixels.data();
  for (std::size_t i = 0; i < pixel_count(picture.size); ++i, in += image.channels) {
    picture.pixels[i] = image.channels == 1 ? grey_pixel(*in) : rgb_pixel(in[0], in[1], in[2]);
  }
  return picture;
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
