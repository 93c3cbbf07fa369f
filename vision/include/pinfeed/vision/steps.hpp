#pragma once

#include <array>
#include <functional>
#include <optional>
#include <string>
#include <variant>
#include <vector>

#include <pinfeed/rng.hpp>
#include <pinfeed/vision/image.hpp>

// Each step gives the bytes that its namesake in torchvision.transforms gives on a Pillow image.

namespace pinfeed::vision {

/// One number for a square, or two in torchvision's order.
struct Size {
  constexpr Size(int side = 0) noexcept : height(side), width(side) {}
  constexpr Size(int rows, int columns) noexcept : height(rows), width(columns) {}
  friend constexpr bool operator==(const Size&, const Size&) = default;

  int height;
  int width;
};

enum class Interpolation { bilinear, bicubic, nearest, box, hamming, lanczos };

/// One level for a grey, or three. Each is 0 to 255.
struct Colour {
  constexpr Colour(int level = 0) noexcept : red(level), green(level), blue(level) {}
  constexpr Colour(int r, int g, int b) noexcept : red(r), green(g), blue(b) {}

  int red;
  int green;
  int blue;
};

/// What a number is drawn from: so far to either side of no change, or from one bound to another.
struct Spread {
  constexpr Spread(double amount = 0) noexcept : least(-amount), most(amount), is_relative(true) {}
  constexpr Spread(double from, double to) noexcept : least(from), most(to), is_relative(false) {}

  double least;
  double most;
  bool is_relative;
};

/// One number for all sides, two for left and right and then top and bottom, or four.
struct Padding {
  constexpr Padding(int all = 0) noexcept : Padding(all, all) {}
  constexpr Padding(int across, int down) noexcept : Padding(across, down, across, down) {}
  constexpr Padding(int l, int t, int r, int b) noexcept : left(l), top(t), right(r), bottom(b) {}

  int left;
  int top;
  int right;
  int bottom;
};

/// `reflect` mirrors about the last pixel, and `symmetric` repeats it.
enum class PaddingMode { constant, edge, reflect, symmetric };

/// Keeps the aspect ratio.
struct Resize {
  int short_side = 0;
  Interpolation interpolation = Interpolation::bilinear;
  /// Shrinks the result further if its long side would be longer. Zero is no limit.
  int max_long_side = 0;
  /// Pillow 13 resizes many tall images vertically first, which moves some bytes by one.
  /// True does the same. False is Pillow 12.
  bool as_pillow_13 = false;
};

/// torchvision's Resize with two numbers.
struct ResizeTo {
  Size size{};
  Interpolation interpolation = Interpolation::bilinear;
  bool as_pillow_13 = false;
};

/// Pads a smaller image with black.
struct CenterCrop {
  Size size{};
};

struct RandomResizedCrop {
  Size size{};
  /// The least and the most of the image's area.
  std::array<double, 2> scale{0.08, 1.0};
  /// The least and the most of width over height.
  std::array<double, 2> ratio{3.0 / 4.0, 4.0 / 3.0};
  Interpolation interpolation = Interpolation::bilinear;
  /// As in Resize.
  bool as_pillow_13 = false;
};

struct RandomCrop {
  Size size{};
  /// Added to each side first. For sides that differ, put a Pad before it.
  int padding = 0;
  /// Pads an image that is still too small, which is otherwise a SampleError.
  bool pad_if_needed = false;
  Colour fill{};
  PaddingMode padding_mode = PaddingMode::constant;
};

struct RandomHorizontalFlip {
  double probability = 0.5;
};

struct RandomVerticalFlip {
  double probability = 0.5;
};

struct Grayscale {
  /// 1, or 3 equal ones.
  int channels = 1;
};

/// Your own work on the pixels, in a worker. Draw from the Rng alone, to stay reproducible.
/// It may change the image's size if a later step fixes that again, but not its channels.
struct Apply {
  std::function<void(Image&, Rng&)> function{};
};

/// (x / 255 - mean) / std, with one value for all channels or one for each. Only erasing may
/// follow. The defaults are ImageNet's.
struct Normalize {
  std::vector<float> mean{0.485F, 0.456F, 0.406F};
  std::vector<float> std{0.229F, 0.224F, 0.225F};
};

/// Resizes the short side to `min_size` or more, and less than `max_size`.
struct RandomResize {
  int min_size = 0;
  int max_size = 0;
  Interpolation interpolation = Interpolation::bilinear;
  /// As in Resize.
  bool as_pillow_13 = false;
};

struct Pad {
  Padding padding{};
  Colour fill{};
  PaddingMode padding_mode = PaddingMode::constant;
};

struct RandomRotation {
  /// Anticlockwise.
  Spread degrees{};
  /// Nearest, bilinear or bicubic, as in every step that rotates or shears.
  Interpolation interpolation = Interpolation::nearest;
  /// Enlarges the image to hold all of the result.
  bool expand = false;
  /// x and y, from the top left corner. The default is the middle.
  std::optional<std::array<double, 2>> center{};
  Colour fill{};
};

struct RandomAffine {
  /// Clockwise.
  Spread degrees{};
  /// The most to either side, as parts of the width and of the height.
  std::optional<std::array<double, 2>> translate{};
  std::optional<std::array<double, 2>> scale{};
  /// In degrees, along the x axis.
  std::optional<Spread> shear{};
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  std::optional<std::array<double, 2>> center{};
  /// The last two of torchvision's four numbers for `shear`.
  std::optional<Spread> shear_y{};
  /// v2 rounds its matrix differently, which moves a few bytes.
  bool as_torchvision_v2 = false;
};

/// The four changes come in a random order. No change is a factor of 1, and a hue of 0.
struct ColorJitter {
  Spread brightness{};
  Spread contrast{};
  Spread saturation{};
  /// In turns of the colour wheel, from -0.5 to 0.5.
  Spread hue{};
};

struct RandomGrayscale {
  double probability = 0.1;
};

/// Inverts the levels from `threshold` up, which is counted from 0 to 255.
struct RandomSolarize {
  double threshold = 128;
  double probability = 0.5;
};

struct RandomPosterize {
  /// How many of each level's bits to keep.
  int bits = 8;
  double probability = 0.5;
};

struct RandomInvert {
  double probability = 0.5;
};

struct RandomAutocontrast {
  double probability = 0.5;
};

struct RandomEqualize {
  double probability = 0.5;
};

struct RandomAdjustSharpness {
  /// 0 blurs, 1 is no change, and 2 sharpens.
  double sharpness_factor = 1;
  double probability = 0.5;
};

/// torchvision's blur, whose last bit depends on its back end. A few bytes differ from it by one.
struct GaussianBlur {
  /// Odd.
  Size kernel_size{};
  std::array<double, 2> sigma{0.1, 2.0};
};

/// Pillow's ImageFilter.GaussianBlur, as SimCLR, MoCo and DINO use it.
struct PillowGaussianBlur {
  std::array<double, 2> radius{0.1, 2.0};
};

struct RandAugment {
  int num_ops = 2;
  int magnitude = 9;
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  /// v2 rounds some thresholds of solarising differently.
  bool as_torchvision_v2 = false;
};

struct TrivialAugmentWide {
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  bool as_torchvision_v2 = false;
};

enum class AutoAugmentPolicy { imagenet, cifar10, svhn };

struct AutoAugment {
  AutoAugmentPolicy policy = AutoAugmentPolicy::imagenet;
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  bool as_torchvision_v2 = false;
};

/// timm's rand_augment_transform.
struct TimmRandAugment {
  /// Such as "rand-m9-mstd0.5-inc1".
  std::string config = "rand";
  /// Empty draws bilinear or bicubic for each operation.
  std::optional<Interpolation> interpolation{};
  /// timm's create_transform takes Normalize's mean, which for ImageNet is 124, 116, 104.
  Colour fill{128};
  /// How far the largest magnitude moves the image, as a part of its side.
  double translate_pct = 0.45;
};

/// Overwrites a rectangle. Its values have the units of their place in the transform: normalised
/// after Normalize, and x / 255 at the end or straight before it. Earlier, and for uint8, they are
/// levels from 0 to 255, and there is no noise.
struct RandomErasing {
  double probability = 0.5;
  std::array<double, 2> scale{0.02, 0.33};
  /// Height over width.
  std::array<double, 2> ratio{0.3, 3.3};
  /// One for all channels, or one for each.
  std::vector<float> value{0};
  /// Standard normal noise in place of the value: torchvision's value="random".
  bool noise = false;
};

/// Zeros, one colour of noise for each rectangle, or noise in each pixel.
enum class ErasingMode { constant, rand, pixel };

/// timm's RandomErasing. Its units are those of RandomErasing.
struct TimmRandomErasing {
  double probability = 0.5;
  double min_area = 0.02;
  double max_area = 1.0 / 3;
  double min_aspect = 0.3;
  /// Zero is 1 / min_aspect.
  double max_aspect = 0;
  ErasingMode mode = ErasingMode::constant;
  int min_count = 1;
  /// Zero is min_count.
  int max_count = 0;
};

struct RandomApply;
struct RandomChoice;

/// Later releases add alternatives at the end.
using Step =
    std::variant<Resize, ResizeTo, CenterCrop, RandomResizedCrop, RandomCrop, RandomHorizontalFlip,
                 RandomVerticalFlip, Grayscale, Apply, Normalize, RandomResize, Pad, RandomRotation,
                 RandomAffine, ColorJitter, RandomGrayscale, RandomSolarize, RandomPosterize,
                 RandomInvert, RandomAutocontrast, RandomEqualize, RandomAdjustSharpness,
                 GaussianBlur, PillowGaussianBlur, RandAugment, TrivialAugmentWide, AutoAugment,
                 TimmRandAugment, RandomErasing, TimmRandomErasing, RandomApply, RandomChoice>;

/// All of the steps, or none.
struct RandomApply {
  std::vector<Step> transforms;
  double probability = 0.5;
};

/// One of the steps. For a choice of several steps in a row, give RandomApply{steps, 1}.
struct RandomChoice {
  std::vector<Step> transforms;
  /// Empty makes them equally likely.
  std::vector<double> weights{};
};

}  // namespace pinfeed::vision
