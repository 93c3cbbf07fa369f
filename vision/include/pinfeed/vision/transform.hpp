#pragma once

#include <array>
#include <functional>
#include <string>
#include <variant>
#include <vector>

#include <pinfeed/dtype.hpp>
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

enum class Interpolation { bilinear, bicubic };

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
  /// Black pixels added to each side first.
  int padding = 0;
  /// Pads an image that is still too small, which is otherwise a SampleError.
  bool pad_if_needed = false;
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

/// (x / 255 - mean) / std, with one value for all channels or one for each. It comes last.
/// The defaults are ImageNet's.
struct Normalize {
  std::vector<float> mean{0.485F, 0.456F, 0.406F};
  std::vector<float> std{0.229F, 0.224F, 0.225F};
};

/// Later releases add alternatives at the end.
using Step = std::variant<Resize, ResizeTo, CenterCrop, RandomResizedCrop, RandomCrop,
                          RandomHorizontalFlip, RandomVerticalFlip, Grayscale, Apply, Normalize>;

enum class Layout { nchw, nhwc };

/// How a decoded image becomes one field. The steps must leave every image the same size.
struct Transform {
  std::vector<Step> steps{};
  /// float32, float16 and bfloat16 hold x / 255. uint8 keeps the pixels, and skips Normalize.
  DType dtype = DType::float32;
  Layout layout = Layout::nchw;
  std::string field = "image";
  /// Adds two fields, to move boxes or masks with. FIELD_crop, float32 [4], is the left, top, width
  /// and height of the part of the image that the output shows. FIELD_flip, bool [2], says whether
  /// that part was then flipped horizontally, and vertically.
  bool record_geometry = false;
};

/// RandomResizedCrop, RandomHorizontalFlip, Normalize.
Transform train_transform(int size = 224, DType dtype = DType::float32,
                          Layout layout = Layout::nchw);

/// Resize to size / 0.875, CenterCrop, Normalize.
Transform eval_transform(int size = 224, DType dtype = DType::float32,
                         Layout layout = Layout::nchw);

}  // namespace pinfeed::vision
