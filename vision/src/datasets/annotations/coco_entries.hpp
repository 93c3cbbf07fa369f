#pragma once

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "datasets/annotations/outline.hpp"

namespace pinfeed::vision::detail {

/// Null, which NaN and Infinity count as, a whole number, another number, or text. A whole number
/// that is too large is text.
using CocoValue = std::variant<std::monostate, std::int64_t, double, std::string>;

/// An image, annotation or category in COCO's JSON, with only the members that are read.
struct CocoEntry {
  struct Member {
    std::string_view key{};
    /// One, or a list's.
    std::vector<CocoValue> values{};
    bool is_list = false;
    /// It holds an object, or a list in a list.
    bool is_nested = false;
  };

  /// Null if it is missing, null or an empty list.
  const Member* find(std::string_view key) const;

  /// "images", "annotations" or "categories".
  std::string_view list;
  std::size_t position = 0;
  std::vector<Member> members;
  /// Of "segmentation".
  Outline outline;
};

/// A fault in the file, as a clause without the file's name.
struct CocoFault {
  std::string cause;
};

/// Calls `take` for each entry of the three lists, and holds one at a time. Throws CocoFault.
void read_coco_entries(std::string_view json, const std::function<void(const CocoEntry&)>& take);

}  // namespace pinfeed::vision::detail
