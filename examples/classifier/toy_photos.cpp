#include "toy_photos.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <string>
#include <system_error>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/image.hpp>

namespace {

struct Colour {
  const char* name;
  std::array<std::uint8_t, 3> rgb;
};

constexpr std::array<Colour, 6> kColours{{{"red", {220, 40, 40}},
                                          {"yellow", {230, 210, 40}},
                                          {"green", {40, 180, 60}},
                                          {"cyan", {40, 200, 210}},
                                          {"blue", {50, 60, 220}},
                                          {"magenta", {210, 50, 200}}}};
constexpr int kPhotosPerClass = 128;
constexpr int kWidth = 320;
constexpr int kHeight = 240;

void draw_disc(pinfeed::vision::Image& image, const Colour& colour, double radius,
               pinfeed::Rng& rng) {
  const double centre_x = rng.uniform(radius, kWidth - radius);
  const double centre_y = rng.uniform(radius, kHeight - radius);
  auto pixel = image.pixels.begin();
  for (int y = 0; y < kHeight; ++y) {
    for (int x = 0; x < kWidth; ++x, pixel += 3) {
      const double dx = x - centre_x;
      const double dy = y - centre_y;
      if (dx * dx + dy * dy < radius * radius) std::ranges::copy(colour.rgb, pixel);
    }
  }
}

pinfeed::vision::Image draw_photo(const Colour& colour, pinfeed::Rng& rng) {
  pinfeed::vision::Image image{.width = kWidth, .height = kHeight};
  const auto grey = static_cast<std::uint8_t>(rng.uniform(90, 150));
  image.pixels.assign(std::size_t{3} * kWidth * kHeight, grey);
  for (int i = 0; i < 3; ++i) {
    draw_disc(image, kColours[rng.below(kColours.size())], rng.uniform(15, 35), rng);
  }
  draw_disc(image, colour, rng.uniform(50, 80), rng);
  return image;
}

}  // namespace

ToyPhotos::ToyPhotos() {
  std::string name = std::filesystem::temp_directory_path() / "pinfeed-photos-XXXXXX";
  if (mkdtemp(name.data()) == nullptr) {
    throw std::system_error(errno, std::generic_category(), "cannot create " + name);
  }
  folder_ = name;
  pinfeed::Rng rng;
  for (const Colour& colour : kColours) {
    std::filesystem::create_directory(folder_ / colour.name);
    for (int i = 0; i < kPhotosPerClass; ++i) {
      pinfeed::vision::write_jpeg(folder_ / colour.name / (std::to_string(i) + ".jpg"),
                                  draw_photo(colour, rng));
    }
  }
}

ToyPhotos::~ToyPhotos() {
  std::error_code ignored;
  std::filesystem::remove_all(folder_, ignored);
}
