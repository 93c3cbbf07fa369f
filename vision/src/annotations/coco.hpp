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
  std::map<std::int64_t, std::string> categories;
  /// The most that an object has.
  int keypoints_per_object = 0;
  std::vector<Object> objects;
  std::vector<Keypoint> keypoints;
};

}  // namespace pinfeed::vision::detail
