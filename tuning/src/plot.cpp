#include "plot.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <pinfeed/detail/html.hpp>

#include "words.hpp"

namespace pinfeed::detail {
namespace {

constexpr double kPlotLeft = 100;
constexpr double kPlotRight = 740;
constexpr double kPlotTop = 12;
constexpr double kPlotBottom = 272;

double place_on(const PlotAxis& axis, double value, double start, double end) {
  return start + (end - start) * value / std::max(axis.ticks.back().at, 1e-9);
}

std::string stroke_of(const PlotLine& line) {
  return fmt::format(R"(fill="none" stroke="{}" stroke-width="2"{})", line.colour,
                     line.dashed ? R"( stroke-dasharray="6 4")" : "");
}

std::string axes_svg(const PlotAxis& x, const PlotAxis& y) {
  std::string svg;
  for (const PlotTick& tick : y.ticks) {
    const double at = place_on(y, tick.at, kPlotBottom, kPlotTop);
    svg += fmt::format(
        R"(<path class="grid" d="M{} {:.1f}H{}"/><text x="{}" y="{:.1f}" text-anchor="end">{}</text>)",
        kPlotLeft, at, kPlotRight, kPlotLeft - 8, at + 4, html_text(tick.label));
  }
  for (const PlotTick& tick : x.ticks) {
    svg += fmt::format(R"(<text x="{:.1f}" y="{}" text-anchor="middle">{}</text>)",
                       place_on(x, tick.at, kPlotLeft, kPlotRight), kPlotBottom + 20,
                       html_text(tick.label));
  }
  svg += fmt::format(R"(<text x="{}" y="{}" text-anchor="middle">{}</text>)",
                     (kPlotLeft + kPlotRight) / 2, kPlotBottom + 42, html_text(x.title));
  return svg +
         fmt::format(
             R"svg(<text transform="translate(12 {}) rotate(-90)" text-anchor="middle">{}</text>)svg",
             (kPlotTop + kPlotBottom) / 2, html_text(y.title));
}

std::string line_svg(const PlotLine& line, const PlotAxis& x, const PlotAxis& y) {
  std::string corners;
  std::string markers;
  for (const PlotPoint& point : line.points) {
    const double across = place_on(x, point.x, kPlotLeft, kPlotRight);
    const double down = place_on(y, point.y, kPlotBottom, kPlotTop);
    corners += fmt::format("{:.1f},{:.1f} ", across, down);
    if (point.tip.empty()) continue;
    markers +=
        fmt::format(R"(<circle cx="{:.1f}" cy="{:.1f}" r="4" fill="{}"><title>{}</title></circle>)",
                    across, down, line.colour, html_text(point.tip));
  }
  return fmt::format("<polyline {} points=\"{}\"/>{}\n", stroke_of(line), corners, markers);
}

}  // namespace

PlotAxis axis_up_to(double most, std::string title) {
  constexpr double kMostSteps = 6;
  most = most > 0 ? most : 1;
  double step = std::pow(10, std::floor(std::log10(most / kMostSteps)));
  for (const double factor : {2.0, 2.5, 2.0}) {
    if (step * kMostSteps < most) step *= factor;
  }
  PlotAxis axis{std::move(title)};
  for (int i = 0; axis.ticks.empty() || axis.ticks.back().at < most; ++i) {
    axis.ticks.push_back({i * step, rate_text(i * step)});
  }
  return axis;
}

std::string plot_html(const std::vector<PlotLine>& lines, const PlotAxis& x, const PlotAxis& y) {
  std::string html = fmt::format(
      "<figure><svg viewBox=\"0 0 760 322\" role=\"img\" aria-label=\"{} against {}\">\n{}\n",
      html_text(y.title), html_text(x.title), axes_svg(x, y));
  for (const PlotLine& line : lines) html += line_svg(line, x, y);
  html += "</svg><figcaption>";
  for (const PlotLine& line : lines) {
    html +=
        fmt::format(R"(<span><svg width="26" height="10"><path d="M0 5H26" {}/></svg> {}</span> )",
                    stroke_of(line), html_text(line.name));
  }
  return html + "</figcaption></figure>\n";
}

}  // namespace pinfeed::detail
