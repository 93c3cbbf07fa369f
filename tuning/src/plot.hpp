#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace pinfeed::detail {

struct PlotPoint {
  double x = 0;
  double y = 0;
  /// Shown on hovering. A point without one gets no marker.
  std::string tip{};
};

struct PlotLine {
  std::string name{};
  std::string_view colour{};
  bool dashed = false;
  std::vector<PlotPoint> points{};
};

struct PlotTick {
  double at = 0;
  std::string label{};
};

/// From 0 to its last tick.
struct PlotAxis {
  std::string title{};
  std::vector<PlotTick> ticks{};
};

/// With round ticks, the last of which is at least `most`.
PlotAxis axis_up_to(double most, std::string title);

/// A figure element with an SVG line chart and its legend.
std::string plot_html(const std::vector<PlotLine>& lines, const PlotAxis& x, const PlotAxis& y);

}  // namespace pinfeed::detail
