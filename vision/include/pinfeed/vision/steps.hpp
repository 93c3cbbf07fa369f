#pragma once

#include <array>
#include <cstdint>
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

/// The filter of a resize, rotation or shear. `nearest_exact` is for resizes, and differs from
/// `nearest` only in torch's arithmetic, and on a mask under Transform::as_torchvision_v2.
enum class Interpolation { bilinear, bicubic, nearest, box, hamming, lanczos, nearest_exact };

/// Whose resize a step follows. They differ by one in some bytes.
enum class Arithmetic : std::uint8_t {
  /// Resizes vertically first only for an image over 100 times as tall as wide.
  pillow_12,
  /// Resizes vertically first whenever that removes over twice as many rows as columns.
  pillow_13,
  /// torch's interpolate on a uint8 tensor, with the bilinear, bicubic and two nearest filters.
  torch,
  /// The same with antialias=False, which reads only the nearest two or four pixels of an axis.
  torch_without_antialias,
  /// cv2.resize with INTER_LINEAR, which reads the nearest two pixels of an axis. Only bilinear.
  opencv
};

/// One level for a grey, or three. Each is 0 to 255.
struct Colour {
  constexpr Colour(int level = 0) noexcept : red(level), green(level), blue(level) {}
  constexpr Colour(int r, int g, int b) noexcept : red(r), green(g), blue(b) {}

  int red;
  int green;
  int blue;
};

/// The range of a random number: either an amount to each side of no change, or two bounds.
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

/// Resizes the short side, and keeps the aspect ratio.
struct Resize {
  int short_side = 0;
  Interpolation interpolation = Interpolation::bilinear;
  /// Shrinks the result further if its long side would be longer. Zero is no limit.
  int max_long_side = 0;
  /// Short for an `arithmetic` of Arithmetic::pillow_13.
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// torchvision's Resize with two numbers.
struct ResizeTo {
  Size size{};
  Interpolation interpolation = Interpolation::bilinear;
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Crops the middle of the image, and pads a smaller image with black.
struct CenterCrop {
  Size size{};
};

/// Crops a random part of the image, and resizes it to `size`.
struct RandomResizedCrop {
  Size size{};
  /// The least and the most of the image's area.
  std::array<double, 2> scale{0.08, 1.0};
  /// The least and the most of width over height.
  std::array<double, 2> ratio{3.0 / 4.0, 4.0 / 3.0};
  Interpolation interpolation = Interpolation::bilinear;
  /// As in Resize.
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Crops a part of `size` at a random place.
struct RandomCrop {
  Size size{};
  /// Added to each side first. For sides that differ, put a Pad before it.
  int padding = 0;
  /// Pads an image that is still too small, which is otherwise a SampleError.
  bool pad_if_needed = false;
  Colour fill{};
  PaddingMode padding_mode = PaddingMode::constant;
};

/// Mirrors left and right, at random.
struct RandomHorizontalFlip {
  double probability = 0.5;
};

/// Mirrors top and bottom, at random.
struct RandomVerticalFlip {
  double probability = 0.5;
};

/// Converts the image to grey.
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
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Adds a border.
struct Pad {
  Padding padding{};
  Colour fill{};
  PaddingMode padding_mode = PaddingMode::constant;
};

/// Rotates by a random angle. With the nearest filter, the result must stay within 32,768 pixels of
/// the corner.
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

/// Rotates, moves, scales and shears by random amounts. With the nearest filter, the result must
/// stay within 32,768 pixels of the corner.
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

/// Changes brightness, contrast, saturation and hue by random amounts, in a random order. No change
/// is a factor of 1, and a hue of 0.
struct ColorJitter {
  Spread brightness{};
  Spread contrast{};
  Spread saturation{};
  /// In turns of the colour wheel, from -0.5 to 0.5.
  Spread hue{};
};

/// Converts the image to grey at random, and keeps its channels.
struct RandomGrayscale {
  double probability = 0.1;
};

/// Inverts the levels from `threshold` up, which is counted from 0 to 255.
struct RandomSolarize {
  double threshold = 128;
  double probability = 0.5;
};

/// Keeps only the top `bits` bits of each level, at random.
struct RandomPosterize {
  /// How many of each level's bits to keep.
  int bits = 8;
  double probability = 0.5;
};

/// Inverts the colours, at random.
struct RandomInvert {
  double probability = 0.5;
};

/// Stretches each channel to the full range, at random.
struct RandomAutocontrast {
  double probability = 0.5;
};

/// Equalises each channel's histogram, at random.
struct RandomEqualize {
  double probability = 0.5;
};

/// Sharpens or blurs the image, at random.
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

/// Pillow's ImageFilter.GaussianBlur, as SimCLR, MoCo and DINO use it. The radius is at most 100.
struct PillowGaussianBlur {
  std::array<double, 2> radius{0.1, 2.0};
};

/// Applies `num_ops` random operations of one magnitude.
struct RandAugment {
  int num_ops = 2;
  int magnitude = 9;
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  /// v2 rounds some thresholds of solarising differently.
  bool as_torchvision_v2 = false;
};

/// Applies one random operation with a random magnitude.
struct TrivialAugmentWide {
  int num_magnitude_bins = 31;
  Interpolation interpolation = Interpolation::nearest;
  Colour fill{};
  bool as_torchvision_v2 = false;
};

/// The data set that a policy was learned on.
enum class AutoAugmentPolicy { imagenet, cifar10, svhn };

/// Applies a random pair of operations from a published policy.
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
  /// Uses standard normal noise instead of the value, as torchvision's value="random" does. The
  /// noise is cut off at five standard deviations.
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

/// Resizes the short side to one of `min_size`, as DETR and torchvision's detection recipes do.
struct RandomShortestSize {
  std::vector<int> min_size{};
  /// Shrinks the result further if its long side would be longer. Zero is no limit.
  int max_size = 0;
  Interpolation interpolation = Interpolation::bilinear;
  /// As in Resize.
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Resizes the image to fit into `target_size` times a random factor, and keeps the aspect ratio.
struct ScaleJitter {
  Size target_size{};
  std::array<double, 2> scale_range{0.1, 2.0};
  Interpolation interpolation = Interpolation::bilinear;
  /// As in Resize.
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Takes the bucket whose width over height is nearest to the image's, resizes the image to just
/// cover it, and crops the rest. aspect_bucket_sampler() then makes each batch of one bucket,
/// unless an earlier step has changed the image's shape.
struct ResizeToBucket {
  std::vector<Size> buckets{};
  Interpolation interpolation = Interpolation::bilinear;
  /// Crops at a random place, and not in the middle.
  bool random_crop = false;
  /// As in Resize.
  bool as_pillow_13 = false;
  Arithmetic arithmetic = Arithmetic::pillow_12;
};

/// Puts four images around a random point of a square, as YOLO does: the sample's own at the top
/// left, and three that are drawn from the whole data set. Each is resized with Arithmetic::opencv,
/// and cut off at the square's edges. Boxes, keypoints and masks follow.
///
/// It must be the first step of the only view of an AnnotatedImages, which may not be part of a
/// subset or a split. A damaged file fails every sample that draws it.
struct Mosaic {
  int size = 640;
  /// The least and the most of the images' long side, over `size`.
  std::array<double, 2> scale{0.5, 1.5};
  Colour fill = 114;
};

struct RandomApply;
struct RandomChoice;

/// Any one step. Later releases add alternatives at the end.
using Step =
    std::variant<Resize, ResizeTo, CenterCrop, RandomResizedCrop, RandomCrop, RandomHorizontalFlip,
                 RandomVerticalFlip, Grayscale, Apply, Normalize, RandomResize, Pad, RandomRotation,
                 RandomAffine, ColorJitter, RandomGrayscale, RandomSolarize, RandomPosterize,
                 RandomInvert, RandomAutocontrast, RandomEqualize, RandomAdjustSharpness,
                 GaussianBlur, PillowGaussianBlur, RandAugment, TrivialAugmentWide, AutoAugment,
                 TimmRandAugment, RandomErasing, TimmRandomErasing, RandomApply, RandomChoice,
                 RandomShortestSize, ScaleJitter, ResizeToBucket, Mosaic>;

/// Applies all of the steps with the given probability, and otherwise none.
struct RandomApply {
  std::vector<Step> transforms;
  double probability = 0.5;
};

/// Applies one of the steps. To make several steps one choice, give `RandomApply{steps, 1}`.
struct RandomChoice {
  std::vector<Step> transforms;
  /// Empty makes them equally likely.
  std::vector<double> weights{};
};

}  // namespace pinfeed::vision
