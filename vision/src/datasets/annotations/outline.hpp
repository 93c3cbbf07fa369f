#pragma once

#include <array>
#include <cstdint>
#include <limits>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

namespace pinfeed::vision::detail {

/// Left, top, right and bottom around some points. Without any, all four are infinite.
struct Bounds {
  static constexpr double kFar = std::numeric_limits<double>::infinity();

  void add(double x, double y);

  std::array<double, 4> edges{kFar, kFar, -kFar, -kFar};
};

/// COCO's "segmentation" as its JSON goes by, for the box of an object that has none.
class Outline {
 public:
  void clear();
  void start_list() noexcept { has_x_ = false; }
  void start_member(std::string_view key);
  void add(double number);
  void add(std::int64_t number) { add(static_cast<double>(number)); }
  void add(const std::string& text);
  void add(std::monostate /*null*/) { add(std::numeric_limits<double>::quiet_NaN()); }

  /// Around the polygons, or the pixels of a run-length mask.
  Bounds bounds() const;

 private:
  enum class Part { polygons, size, counts, other };

  Part part_ = Part::polygons;
  Bounds polygons_;
  bool has_x_ = false;
  double x_ = 0;
  /// Height and width.
  std::vector<double> size_;
  std::vector<double> runs_;
  std::string packed_runs_;
};

}  // namespace pinfeed::vision::detail
