#include <gtest/gtest.h>

#include <algorithm>
#include <functional>
#include <random>
#include <stdexcept>

#include <pinfeed/detail/lazy_picture.hpp>
#include <pinfeed/detail/opencv_calls.hpp>
#include <pinfeed/error.hpp>

#include "support/files.hpp"
#include "table/table_writer.hpp"

namespace pinfeed::test {
namespace {

using vision::Image;
using vision::detail::LazyPicture;

/// A lazy picture, and the pixels that plain loops give for the same calls.
struct Twins {
  LazyPicture lazy;
  Image plain;

  int at(int x, int y, int c) const {
    return plain.pixels[(y * plain.width + x) * plain.channels + c % plain.channels];
  }
  bool holds(int x, int y) const { return x >= 0 && y >= 0 && x < plain.width && y < plain.height; }
};

Image image_of(int width, int height, int channels,
               const std::function<int(int, int, int)>& level) {
  Image image{width, height, channels};
  for (int i = 0; i < width * height * channels; ++i) {
    const int pixel = i / channels;
    image.pixels.push_back(
        static_cast<std::uint8_t>(level(pixel % width, pixel / width, i % channels)));
  }
  return image;
}

std::vector<std::uint8_t> rendered(const LazyPicture& picture) {
  const std::ptrdiff_t row = std::ptrdiff_t{picture.size().width} * picture.channels();
  std::vector<std::uint8_t> levels(row * picture.size().height);
  picture.render(levels.data(), {row, picture.channels(), 1});
  return levels;
}

class RandomCalls {
 public:
  explicit RandomCalls(unsigned seed) : random_(seed) {}

  Twins leaf() {
    const int width = draw(1, 30);
    const int height = draw(1, 30);
    const int channels = draw(0, 1) * 2 + 1;
    if (draw(0, 3) == 0) {
      return {LazyPicture::canvas({height, width}, channels, kColour),
              image_of(width, height, channels, [](int, int, int c) { return c + 7; })};
    }
    Image noise = image_of(width, height, channels, [&](int, int, int) { return draw(0, 255); });
    return {LazyPicture::from_pixels(noise.pixels.data(), {height, width}, channels,
                                     {std::ptrdiff_t{width} * channels, channels, 1}),
            noise};
  }

  /// `b` is any other picture.
  Twins next(const Twins& a, const Twins& b) {
    const int left = draw(-5, a.plain.width - 1);
    const int top = draw(-5, a.plain.height - 1);
    const int width = draw(1, 30);
    const int height = draw(1, 30);
    const auto is_in_box = [=](int x, int y) {
      return x >= left && y >= top && x < left + width && y < top + height;
    };
    switch (draw(0, 8)) {
      case 0:
        return cropped(a, left, top, width, height);
      case 1:
        return twin(a.lazy.flip(true, left % 2 == 0), [&](int x, int y, int c) {
          return a.at(a.plain.width - 1 - x, left % 2 == 0 ? a.plain.height - 1 - y : y, c);
        });
      case 2:
        return twin(a.lazy.transpose(), [&](int x, int y, int c) { return a.at(y, x, c); });
      case 3: {
        const auto columns = list<std::int32_t>(width, a.plain.width);
        const auto rows = list<std::int32_t>(height, a.plain.height);
        return twin(a.lazy.pick(columns, rows),
                    [&](int x, int y, int c) { return a.at(columns[x], rows[y], c); });
      }
      case 4: {
        const auto table = list<std::uint8_t>(left % 2 == 0 ? 256 : 768, 256);
        return twin(a.lazy.look_up(table), [&](int x, int y, int c) {
          return table[(256 * c + a.at(x, y, c)) % table.size()];
        });
      }
      case 5:
        return twin(a.lazy.paste(b.lazy, left, top), [&](int x, int y, int c) {
          return b.holds(x - left, y - top) ? b.at(x - left, y - top, c) : a.at(x, y, c);
        });
      case 6:
        return twin(a.lazy.fill(left, top, width, height, kColour),
                    [&](int x, int y, int c) { return is_in_box(x, y) ? c + 7 : a.at(x, y, c); });
      case 7: {
        const Twins other = cropped(b, 0, 0, a.plain.width, a.plain.height);
        return twin(a.lazy.look_up_pair(other.lazy, pairs_), [&](int x, int y, int c) {
          return pairs_[256 * a.at(x, y, c) + other.at(x, y, c)];
        });
      }
      default: {
        const Twins last = left % 2 == 0 ? a : cropped(b, 0, 0, a.plain.width, a.plain.height);
        const auto numbers = list<int>(3, std::min(a.plain.channels, last.plain.channels));
        const auto band = [&](const Twins& of, int c) {
          return of.lazy.choose_channels(std::span(numbers).subspan(c, 1));
        };
        return twin(LazyPicture::merge(band(a, 0), band(a, 1), band(last, 2)),
                    [&](int x, int y, int c) { return (c == 2 ? last : a).at(x, y, numbers[c]); });
      }
    }
  }

  int draw(int least, int most) { return least + static_cast<int>(random_() % (most - least + 1)); }

 private:
  static constexpr LazyPicture::Colour kColour = 0x090807;

  static Twins twin(const LazyPicture& lazy, const std::function<int(int, int, int)>& level) {
    return {lazy, image_of(lazy.size().width, lazy.size().height, lazy.channels(), level)};
  }

  static Twins cropped(const Twins& a, int left, int top, int width, int height) {
    const LazyPicture lazy = a.lazy.crop(left, top, width, height, kColour);
    EXPECT_EQ(lazy.size(), vision::Size(height, width));
    return twin(lazy, [&](int x, int y, int c) {
      return a.holds(x + left, y + top) ? a.at(x + left, y + top, c) : c + 7;
    });
  }

  template <class T>
  std::vector<T> list(int count, int below) {
    std::vector<T> values(count);
    for (T& value : values) value = static_cast<T>(draw(0, below - 1));
    return values;
  }

  std::mt19937 random_;
  std::vector<std::uint8_t> pairs_ = list<std::uint8_t>(256 * 256, 256);
};

TEST(LazyPicture, GivesThePixelsOfPlainLoopsHoweverItsCallsAreSharedAndFolded) {
  for (unsigned seed = 0; seed < 60; ++seed) {
    RandomCalls calls(seed);
    std::vector<Twins> made{calls.leaf(), calls.leaf()};
    for (int step = 0; step < 40; ++step) {
      const int last = static_cast<int>(made.size()) - 1;
      made.push_back(
          calls.next(made[calls.draw(std::max(last - 3, 0), last)], made[calls.draw(0, last)]));
      ASSERT_EQ(rendered(made.back().lazy), made.back().plain.pixels) << seed << ", " << step;
    }
  }
}

TEST(LazyPicture, TakesAChainOfAnyLength) {
  Twins picture = RandomCalls(1).leaf();
  const LazyPicture piece = picture.lazy.crop(0, 0, 1, 1);
  for (int step = 0; step < 30'000; ++step)
    picture.lazy = picture.lazy.paste(piece, 0, 0).transpose();
  EXPECT_EQ(rendered(picture.lazy), picture.plain.pixels);
}

TEST(LazyPicture, RefusesWrongArguments) {
  const LazyPicture picture = LazyPicture::canvas({4, 5}, 1, 0);
  const std::vector<std::uint8_t> table(255);
  EXPECT_THROW(LazyPicture::canvas({1 << 15, 1 << 15}, 3, 0), std::invalid_argument);
  EXPECT_THROW(picture.crop(0, 0, 0, 1), std::invalid_argument);
  EXPECT_THROW(picture.crop(INT_MAX, 0, 9, 9), std::invalid_argument);
  EXPECT_THROW(picture.pick({5}, {0}), std::invalid_argument);
  EXPECT_THROW(picture.look_up(table), std::invalid_argument);
  EXPECT_THROW(picture.look_up_pair(picture, table), std::invalid_argument);
  EXPECT_THROW(picture.choose_channels(std::vector{1}), std::invalid_argument);
}

TEST(LazyPicture, LeavesEveryFileThatItCouldNotDecodeToItsCaller) {
  const TempFolder folder;
  RandomCalls calls(0);
  const Image noise = image_of(40, 24, 3, [&](int, int, int) { return calls.draw(0, 255); });
  vision::write_jpeg(folder.path() / "jpeg", noise);
  vision::write_png(folder.path() / "png", noise);
  for (const char* name : {"jpeg", "png"}) {
    const std::string whole = read_file(folder.path() / name);
    int taken = 0;
    for (int trial = 0; trial < 1500; ++trial) {
      std::string text = whole;
      const int at = calls.draw(0, static_cast<int>(text.size()) - 1);
      if (trial % 3 == 1) text.resize(at);
      if (trial % 3 == 2) text[at] = static_cast<char>(calls.draw(0, 1) * calls.draw(0, 255) - 1);
      const auto bytes = std::as_bytes(std::span(text));
      const auto picture = LazyPicture::from_file(bytes, name);
      if (!picture || picture->size() != vision::Size(24, 40)) continue;
      ++taken;
      ASSERT_EQ(rendered(*picture), vision::decode_image(bytes).pixels) << name << ", " << trial;
    }
    EXPECT_GE(taken, 500);
    EXPECT_LT(taken, 1000);
  }
}

TEST(LazyPicture, DecodesOnlyThePartsOfAMosaicsFilesThatReachTheOutput) {
  namespace detail = vision::detail;
  const TempFolder folder;
  vision::write_jpeg(folder.path() / "photo",
                     image_of(400, 400, 3, [](int x, int y, int) { return x + y; }));
  const std::string file = read_file(folder.path() / "photo");
  LazyPicture mosaic = LazyPicture::canvas(400, 3, 114);
  for (int corner = 0; corner < 4; ++corner) {
    const auto photo = LazyPicture::from_file(std::as_bytes(std::span(file)), "");
    if (!photo) FAIL();
    const LazyPicture half = detail::opencv::resize(*photo, 200, 1, 0, 0);
    mosaic = mosaic.paste(half, corner % 2 * 200, corner / 2 * 200);
  }
  // It shows x from 150 to 230 and y from 20 to 100, and so nothing of the lower two.
  const std::array<double, 6> shift{1, 0, -150, 0, 1, -20};
  detail::TableWriter table;
  detail::PictureLowering lowering(table, true);
  lowering.program_of(detail::opencv::warp(mosaic, 80, shift, 1, 0, 0, 0));

  const auto sources = table.table().sources;
  ASSERT_EQ(sources.size(), 2U);
  const bool is_left_first = sources[0].area.x > 0;
  const std::array<detail::Rect, 2> shown{{{300, 40, 100, 160}, {0, 40, 60, 160}}};
  for (const int side : {0, 1}) {
    const detail::Rect area = sources[is_left_first ? side : 1 - side].area;
    constexpr int kMargin = 8;
    EXPECT_NEAR(area.x, shown[side].x, kMargin);
    EXPECT_NEAR(area.y, shown[side].y, kMargin);
    EXPECT_NEAR(area.width, shown[side].width, 2 * kMargin);
    EXPECT_NEAR(area.height, shown[side].height, 2 * kMargin);
  }
}

}  // namespace
}  // namespace pinfeed::test
