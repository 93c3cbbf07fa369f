#include <fmt/core.h>

#include <algorithm>
#include <array>

#include <pinfeed/detail/html.hpp>
#include <pinfeed/tune.hpp>

#include "plot.hpp"
#include "words.hpp"

namespace pinfeed {
namespace detail {
namespace {

/// Of Okabe and Ito's palette, which stays distinct with colour blindness. In the order of Decode.
constexpr std::array<std::string_view, 3> kLineColours{"#009e73", "#d55e00", "#0072b2"};
constexpr std::string_view kAutomaticColour = "#888";

constexpr std::string_view kPageStyle = R"(
:root { color-scheme: light dark; font: 16px/1.5 system-ui, sans-serif }
body { max-width: 62rem; margin: 2rem auto; padding: 0 1rem }
h1 { font-size: 1.5rem; overflow-wrap: anywhere } h2 { font-size: 1.15rem; margin-top: 2rem }
pre { background: #8882; padding: 1rem; border-radius: 6px; white-space: pre-wrap; font-size: .85rem }
figure { margin: 0 } figcaption { text-align: center } figcaption span { margin: 0 .6em; white-space: nowrap }
svg text { fill: currentColor; font-size: 13px } .grid { stroke: #8884 }
.table { overflow-x: auto } table { border-collapse: collapse; width: 100%; font-variant-numeric: tabular-nums }
th, td { text-align: right; padding: .2em .6em; border-bottom: 1px solid #8884; white-space: nowrap }
.recommended { background: #009e7326; font-weight: 600 }
)";

std::string curve_name(const TuneRow& row) {
  const std::string memory = row.pin_memory == true ? "pinned" : "not pinned";
  return row.decode == Decode::automatic ? memory
                                         : "decode " + setting_text(row.decode) + ", " + memory;
}

/// Worker counts double, so they stand at equal distances.
PlotAxis workers_axis(const TuneResult& result) {
  PlotAxis axis{"num_workers"};
  for (const TuneRow& row : result.rows) {
    const std::string label = setting_text(row.num_workers);
    if (!row.num_workers.is_automatic() &&
        std::ranges::count(axis.ticks, label, &PlotTick::label) == 0) {
      axis.ticks.push_back({static_cast<double>(axis.ticks.size()), label});
    }
  }
  while (axis.ticks.size() < 2) axis.ticks.push_back({static_cast<double>(axis.ticks.size())});
  return axis;
}

/// One line for each pin_memory and decode, and a level one for the automatic settings.
template <class Figure>
std::string plot_against_workers(const TuneResult& result, const char* title, Figure figure) {
  const PlotAxis workers = workers_axis(result);
  std::vector<PlotLine> lines;
  double most = 0;
  for (const TuneRow& row : result.rows) {
    if (row.trials.empty()) continue;
    const double value = figure(row.median());
    most = std::max(most, value);
    if (row.num_workers.is_automatic()) {
      lines.push_back(
          {"automatic", kAutomaticColour, false, {{0, value}, {workers.ticks.back().at, value}}});
      continue;
    }
    if (lines.empty() || lines.back().name != curve_name(row)) {
      lines.push_back({curve_name(row), kLineColours.at(static_cast<std::size_t>(row.decode)),
                       row.pin_memory == false});
    }
    const std::string label = setting_text(row.num_workers);
    lines.back().points.push_back({std::ranges::find(workers.ticks, label, &PlotTick::label)->at,
                                   value,
                                   fmt::format("num_workers {}: {}", label, rate_text(value))});
  }
  return plot_html(lines, workers, axis_up_to(most, title));
}

std::string plot_utilisation(const TuneResult& result) {
  const auto speed = [](const TuneRow& row) {
    return std::pair(row.trials.empty(),
                     row.trials.empty() ? 0 : row.median().samples_per_second());
  };
  const TuneRow& recommended = result.rows.at(result.recommended);
  const TuneRow& slowest = *std::ranges::min_element(result.rows, {}, speed);
  std::vector<PlotLine> lines;
  double seconds = 0;
  const auto add = [&](const TuneRow& row, const char* role, std::string_view colour) {
    if (row.trials.empty()) return;
    const std::optional<GpuUse>& gpu = row.median().gpu;
    if (!gpu || gpu->readings.empty()) return;
    PlotLine line{role, colour};
    if (!row.num_workers.is_automatic()) {
      line.name +=
          fmt::format(" ({}, {})", counted(row.num_workers.value_or(0), "worker"), curve_name(row));
    }
    for (const GpuReading& reading : gpu->readings) {
      line.points.push_back(
          {reading.seconds, 100 * reading.utilisation, percent_text(reading.utilisation)});
      seconds = std::max(seconds, reading.seconds);
    }
    lines.push_back(std::move(line));
  };
  add(result.rows.front(), "automatic", kAutomaticColour);
  if (result.recommended != 0) add(recommended, "recommended", kLineColours[0]);
  if (&slowest != &recommended) add(slowest, "slowest", kLineColours[1]);
  if (lines.empty()) return "<p>Not measured: it needs a GPU and its driver's NVML.</p>\n";
  return "<p>The share of the time in which any kernel ran, the loader's own included.</p>\n" +
         plot_html(lines, axis_up_to(seconds, "seconds"), axis_up_to(100, "GPU utilisation, %"));
}

std::string table_html(const TuneResult& result) {
  const auto table = tune_table(result);
  std::string html = "<div class=\"table\"><table>\n";
  for (std::size_t i = 0; i < table.size(); ++i) {
    html += i == result.recommended + 1 ? "<tr class=\"recommended\">" : "<tr>";
    for (const std::string& cell : table[i]) {
      html += fmt::format("<{0}>{1}</{0}>", i == 0 ? "th" : "td", html_text(cell));
    }
    html += "</tr>\n";
  }
  return html + "</table></div>\n";
}

}  // namespace
}  // namespace detail

std::string to_html(const TuneResult& result, std::string_view title) {
  return detail::html_for(result, title, detail::Audience::general);
}

std::string detail::html_for(const TuneResult& result, std::string_view title, Audience audience) {
  const BenchResult& best = result.rows.at(result.fastest).median();
  std::string page = fmt::format(
      "<!doctype html>\n<html lang=\"en\"><head><meta charset=\"utf-8\">\n"
      "<meta name=\"viewport\" content=\"width=device-width, initial-scale=1\">\n"
      "<title>{0}</title><style>{1}</style></head><body>\n<h1>{0}</h1>\n"
      "<p>Batches of {2} to {3}, on {4}.</p>\n<pre>{5}</pre>\n",
      detail::html_text(title), detail::kPageStyle, best.options.batch_size,
      detail::html_text(best.gpu ? best.gpu->name : best.options.device),
      detail::counted(best.usable_cpus, "core"),
      detail::html_text(detail::tune_advice(result, audience)));
  page += "<h2>Throughput</h2>\n" +
          detail::plot_against_workers(result, "samples/s", [](const BenchResult& trial) {
            return trial.samples_per_second();
          });
  if (best.fed_ratio()) {
    page += "<h2>Time that the step waits</h2>\n" +
            detail::plot_against_workers(result, "waiting, %", [](const BenchResult& trial) {
              return 100 * trial.wait_fraction();
            });
  }
  page += "<h2>GPU utilisation</h2>\n" + detail::plot_utilisation(result);
  return page + "<h2>All trials</h2>\n" + detail::table_html(result) + "</body></html>\n";
}

}  // namespace pinfeed
