#pragma once

#include <filesystem>
#include <string>
#include <variant>
#include <vector>

#include <pinfeed/detail/named_recipes.hpp>
#include <pinfeed/sources.hpp>
#include <pinfeed/video.hpp>
#include <pinfeed/vision.hpp>

#include "data_format.hpp"
#include "flags.hpp"

namespace pinfeed::cli {

/// Tar shards whose members are delivered as bytes.
struct RawShards {
  TarIndex index;
};

/// Arrays or tokens.
struct Arrays {
  AnyDataset dataset;
  std::vector<std::filesystem::path> files{};
};

/// What DATA turned out to be.
using Data = std::variant<vision::ImageFolder, vision::ImageShards, vision::AnnotatedImages,
                          video::VideoFolder, RawShards, Arrays>;

AnyDataset dataset_of(const Data& data);

/// The DATA argument, and the flags that say how to read it. Change a default before declare().
struct DataFlags {
  std::vector<std::string> paths;
  Format format = Format::automatic;
  std::string root;
  ScanOptions scan;
  ListOptions list;
  std::string mnist_split;
  TarOptions tar;
  /// Empty is the default of ShardMembers.
  std::string image_member;
  std::string label_member;
  std::string video_member;
  video::ClipOptions clips;
  /// The last flag that was given of those for videos alone.
  std::string clip_flag;
  /// Its `array` serves all arrays.
  TokenOptions tokens{.window = 0};
  vision::DecodeOptions decode;
  vision::AnnotationFiles annotations{.collate = Collate::pack};

  vision::detail::NamedRecipe recipe = vision::detail::NamedRecipe::train;
  vision::Arithmetic arithmetic = vision::Arithmetic::pillow_12;
  /// Zero is the recipe's own.
  int image_size = 0;
  DType dtype = DType::float32;
  vision::Layout layout = vision::Layout::nchw;
  bool record_geometry = false;
  /// Whether images whose size varies come as a list, and not padded.
  bool as_list = false;

  void declare(Flags& flags);
  /// --transform, --pillow, --image-size, --dtype and --layout.
  void declare_transform(Flags& flags);

  Data open() const;
  /// `options`, with the sampler that the recipe needs.
  LoaderOptions with_order(LoaderOptions options, const Data& data) const;
  std::vector<vision::Transform> views() const;

 private:
  void declare_clips(Flags& flags);
};

}  // namespace pinfeed::cli
