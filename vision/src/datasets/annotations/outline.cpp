#include "datasets/annotations/outline.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include <pinfeed/detail/parse.hpp>

namespace pinfeed::vision::detail {
namespace {

/// Each character from '0' on holds five bits of a signed number, the lowest first, and a sixth
/// that says whether more follow. From the fourth on, a number is added to the one two before it.
std::vector<double> unpacked_runs(std::string_view text) {
  std::vector<double> runs;
  double number = 0;
  double weight = 1;
  for (const char character : text) {
    const int bits = character - '0';
    number += (bits & 31) * weight;
    weight *= 32;
    if ((bits & 32) != 0) continue;
    if ((bits & 16) != 0) number -= weight;
    runs.push_back(number + (runs.size() > 2 ? runs[runs.size() - 2] : 0));
    number = 0;
    weight = 1;
  }
  return runs;
}

}  // namespace

void Bounds::add(double x, double y) {
  if (!std::isfinite(x + y)) return;
  edges = {std::min(edges[0], x), std::min(edges[1], y), std::max(edges[2], x),
           std::max(edges[3], y)};
}

void Outline::clear() {
  part_ = Part::polygons;
  polygons_ = {};
  has_x_ = false;
  size_.clear();
  runs_.clear();
  packed_runs_.clear();
}

void Outline::start_member(std::string_view key) {
  part_ = key == "size" ? Part::size : Part::other;
  if (key == "counts") part_ = Part::counts;
}

void Outline::add(double number) {
  if (part_ == Part::size) size_.push_back(number);
  if (part_ == Part::counts) runs_.push_back(number);
  if (part_ != Part::polygons) return;
  if (has_x_) polygons_.add(x_, number);
  has_x_ = !has_x_;
  x_ = number;
}

void Outline::add(const std::string& text) {
  if (part_ == Part::counts) {
    packed_runs_ = text;
  } else {
    add(pinfeed::detail::parse_number<double>(pinfeed::detail::trimmed(text)).value_or(NAN));
  }
}

Bounds Outline::bounds() const {
  if (size_.size() != 2 || !(size_[0] >= 1)) return polygons_;
  // Runs of background and object alternate, down one column after the other.
  const double height = size_[0];
  Bounds around;
  double start = 0;
  bool is_object = false;
  for (const double run : packed_runs_.empty() ? runs_ : unpacked_runs(packed_runs_)) {
    if (std::exchange(is_object, !is_object) && run >= 1) {
      const double left = std::floor(start / height);
      const double right = std::floor((start + run - 1) / height);
      const double top = left == right ? start - left * height : 0;
      around.add(left, top);
      around.add(right + 1, left == right ? top + run : height);
    }
    start += run;
  }
  return around;
}

}  // namespace pinfeed::vision::detail
