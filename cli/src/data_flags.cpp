#include "data_flags.hpp"

#include <algorithm>
#include <iterator>

namespace pinfeed::cli {
namespace {

std::vector<std::string> split_at_commas(const std::string& text) {
  std::vector<std::string> parts;
  for (std::size_t start = 0, end = 0; end != std::string::npos; start = end + 1) {
    end = text.find(',', start);
    parts.push_back(text.substr(start, end - start));
  }
  return parts;
}

}  // namespace

void DataFlags::declare(Flags& flags) {
  flags.arguments("DATA", paths,
                  "A folder, a list, tar shards, arrays, a token file or a saved index, here or at "
                  "an http(s):// or s3:// URL");
  flags.heading("Data");
  flags
      .choice("--format", format,
              {{"auto", Format::automatic},
               {"classes", Format::classes},
               {"flat", Format::flat},
               {"list", Format::list},
               {"shards", Format::shards},
               {"members", Format::members},
               {"arrays", Format::arrays},
               {"tokens", Format::tokens},
               {"mnist", Format::mnist}},
              "What DATA is: classes (a subfolder for each class), flat (unlabelled images),\n"
              "list, shards (images in tar files), members (undecoded tar members), arrays,\n"
              "tokens or mnist")
      .placeholder = "FORMAT";
  const auto take_extensions = [this](const std::string& text) {
    scan.extensions = split_at_commas(text);
  };
  flags.custom("--extensions", "A,B,...", take_extensions,
               "The files to list in a folder, such as jpg,tga,psd");
  flags.text("--root", "FOLDER", root, "Where the files of a list or a saved index are");
  flags.text("--path-column", "NAME", list.path_column,
             "A list's path column, by name or by number from 1");
  flags.text("--label-column", "NAME", list.label_column, "Likewise; - reads no labels");
  flags.text("--encoding", "NAME", list.encoding, "A list's encoding, such as SHIFT_JIS");
  const auto take_classes = [this](const std::string& text) {
    std::ranges::copy(split_at_commas(text), std::back_inserter(list.classes));
    scan.classes = list.classes;
  };
  flags.custom("--classes", "A,B,...", take_classes,
               "The class names, in the order of their labels");
  flags.text("--image-member", "EXTENSION", image_member,
             "The shards' image member, such as left.png");
  flags.text("--label-member", "EXTENSION", label_member,
             "The shards' label member, if it is not cls");
  flags.custom(
      "--masks", "FOLDER", [this](const std::string& text) { annotations.masks = text; },
      "PNG masks, named as their images");
  flags.number("--mask-fill", annotations.mask_fill, "What a mask is padded with");
  flags.custom(
      "--coco", "FILE", [this](const std::string& text) { annotations.coco = text; },
      "COCO's JSON, for the images in the folder DATA");
  flags.toggle("--crowd", annotations.crowd, "Keep COCO's crowd boxes");
  const auto take_indices = [this](const std::string& text) {
    for (const std::string& part : split_at_commas(text))
      annotations.flip_indices.push_back(parse_number<int>(part));
  };
  flags.custom("--flip-indices", "N,N,...", take_indices,
               "The index of each keypoint's mirror image");
  flags.toggle("--ignore-exif", annotations.ignore_exif,
               "The annotations fit the photos as they are stored");
  flags.text("--split", "NAME", mnist_split, "The part of an MNIST folder: train or t10k");
  flags.number("--window", tokens.window, "Read DATA as tokens, this many a sample", 1);
  flags.number("--stride", tokens.stride, "Tokens from one window to the next", 1);
  flags.toggle("--targets", tokens.targets, "Add the windows one token later");
  flags
      .choice("--token-dtype", tokens.dtype,
              {{"uint8", DType::uint8},
               {"uint16", DType::uint16},
               {"int16", DType::int16},
               {"uint32", DType::uint32},
               {"int32", DType::int32},
               {"int64", DType::int64}},
              "The type of raw tokens, such as uint16")
      .placeholder = "DTYPE";
  flags.size("--token-offset", tokens.offset_bytes,
             "The bytes to skip at the start of a token file");
  flags.toggle("--exif-orientation", decode.exif_orientation, "Turn photos upright");
  flags.size("--sync-points-bytes", decode.sync_points_bytes,
             "GPU memory that speeds up JPEG decoding from the second epoch on");
  flags.number("--max-pixels", decode.max_pixels, "Refuse larger images", 1);
  flags.size("--max-file-bytes", decode.max_file_bytes, "Refuse larger image files");
  const auto take_header_limit = [this](const std::string& text) {
    decode.max_header_bytes = tar.max_header_bytes = tokens.array.max_header_bytes =
        parse_size(text);
  };
  flags.custom("--max-header-bytes", "SIZE", take_header_limit,
               "Refuse larger headers of images, arrays and tar members");
  const auto take_unpacked_limit = [this](const std::string& text) {
    tar.max_unpacked_bytes = tokens.array.max_unpacked_bytes = parse_size(text);
  };
  flags.custom("--max-unpacked-bytes", "SIZE", take_unpacked_limit,
               "Refuse a gzipped array or shard that unpacks to more");
  declare_clips(flags);
}

void DataFlags::declare_clips(Flags& flags) {
  flags.heading("Videos");
  const auto for_videos = [this](Flag& flag) {
    flag.take = [this, name = flag.name, take = flag.take](const std::string& text) {
      clip_flag = name;
      take(text);
    };
  };
  for_videos(
      flags.number("--frames", clips.frames, "Read DATA as videos, this many frames a clip", 1));
  for_videos(
      flags.number("--frame-stride", clips.stride, "From one frame of a clip to the next", 1));
  for_videos(flags.number("--frame-rate", clips.rate,
                          "A clip's frames in a second, in place of that", 0.001));
  for_videos(flags.number("--clips-per-video", clips.clips_per_video,
                          "With --transform eval they are spread evenly", 1));
  for_videos(flags.text("--video-member", "EXTENSION", video_member,
                        "The shards' video member, such as left.mp4"));
}

void DataFlags::declare_transform(Flags& flags) {
  flags.heading("Images");
  using enum vision::detail::NamedRecipe;
  flags
      .choice("--transform", recipe,
              {{"train", train},
               {"eval", eval},
               {"randaugment", randaugment},
               {"timm", timm},
               {"dino", dino},
               {"segmentation", segmentation},
               {"detection", detection},
               {"buckets", buckets}},
              "train is a random crop and flip, and eval crops the centre.\n"
              "randaugment adds RandAugment and erasing to train.\n"
              "timm is rand-m9-mstd0.5-inc1 with bicubic filters and erasing.\n"
              "dino makes two large and eight small views, image to image_9.\n"
              "segmentation is a random resize, a flip and a padded crop.\n"
              "detection is a flip and a short side of 800, at most 1333, padded to 32.\n"
              "buckets resizes to aspect buckets, and shuffles batches of one bucket.")
      .placeholder = "RECIPE";
  flags.choice("--pillow", arithmetic,
               {{"12", vision::Arithmetic::pillow_12}, {"13", vision::Arithmetic::pillow_13}},
               "The version of Pillow whose resize to match");
  flags.number("--image-size", image_size, "Pixels a side", 1).default_text =
      "224; segmentation 480, detection 800, buckets 1024";
  flags.choice("--dtype", dtype,
               {{"uint8", DType::uint8},
                {"float32", DType::float32},
                {"float16", DType::float16},
                {"bfloat16", DType::bfloat16}},
               "uint8 skips normalisation");
  flags.choice("--layout", layout, {{"nchw", vision::Layout::nchw}, {"nhwc", vision::Layout::nhwc}},
               "Channels first or last");
}

}  // namespace pinfeed::cli
