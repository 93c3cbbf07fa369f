#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/vision/annotations.hpp>

namespace pinfeed::vision::detail {

/// What a file in COCO's format says of boxes and keypoints. Its spans point into itself.
struct CocoIndex {
  struct Entry {
    std::int64_t id = 0;
    /// With slashes. A URL has become the absolute path that it names on its server.
    std::string file_name{};
    /// Zero if the file does not tell.
    Size size{};
    std::span<const Object> objects{};
  };

  /// Holds one entry of the JSON at a time. Throws Error, with `name` and the place of the fault.
  CocoIndex(std::string_view json, std::string_view name);
  CocoIndex(const CocoIndex&) = delete;
  CocoIndex& operator=(const CocoIndex&) = delete;

  /// In the order of their ids.
  std::vector<Entry> images;
  /// If any id is text, all of them, and Entry::id is the position here.
  std::vector<std::string> text_ids;
  /// By label.
  std::map<std::int64_t, std::string> categories;
  std::map<std::int64_t, std::vector<std::string>> keypoint_names;
  /// What pair_keypoints() has made the objects point to.
  std::map<std::int64_t, std::vector<int>> flip_indices;
  /// The objects that mark nothing, and the first one's place in the file's list.
  std::size_t dropped = 0;
  std::size_t first_dropped = 0;
  /// The most that an object has.
  int keypoints_per_object = 0;
  std::vector<Object> objects;
  std::vector<Keypoint> keypoints;
};

}  // namespace pinfeed::vision::detail
