#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <map>

#include <pinfeed/detail/html.hpp>
#include <pinfeed/detail/replay.hpp>
#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {
namespace {

constexpr std::string_view kReplayStyle = R"(
:root{color-scheme:light dark;--ink:#1c2330;--soft:#5b6575;--line:#d9dde4;--paper:#fff;--idle:#e3e6eb}
@media(prefers-color-scheme:dark){:root{--ink:#e6e9ef;--soft:#9aa4b4;--line:#343b47;--paper:#14181f;--idle:#333a46}}
body{font:15px/1.5 system-ui,sans-serif;color:var(--ink);background:var(--paper);max-width:1000px;margin:2rem auto;padding:0 1rem}
h1{font-size:1.5rem;margin:0;overflow-wrap:anywhere}h2{font-size:1.1rem;margin:2rem 0 0}p{color:var(--soft);margin:.25rem 0 .75rem}
dl{display:flex;flex-wrap:wrap;gap:.5rem 2.5rem}dt{color:var(--soft)}dd{margin:0;font-size:1.35rem;font-weight:600}
pre{white-space:pre-wrap;overflow-wrap:anywhere;border-left:4px solid #d1495b;padding:.5rem 1rem;font-size:13px}
svg{width:100%;display:block}text{fill:var(--soft);font-size:13px}line{stroke:var(--line)}
.peak{stroke:var(--ink);stroke-dasharray:4 4}.map rect{stroke:var(--paper);stroke-width:.4}.map .thin{stroke:none}
table{border-collapse:collapse;margin-top:1rem}td,th{padding:.2rem 1.5rem .2rem 0;text-align:left;overflow-wrap:anywhere}
th{color:var(--soft);font-weight:400}td+td,th+th{text-align:right;white-space:nowrap}
i{display:inline-block;width:.8em;height:.8em;margin-right:.4em;background:var(--c)}rect{fill:var(--c)}
.c0{--c:#3b7dd8}.c1{--c:#e08a1e}.c2{--c:#2a9d78}.c3{--c:#d1495b}.c4{--c:#8d6bd0}.c5{--c:#c9b227}.c6{--c:#35aec4}.c7{--c:#8a7a6d}
.idle{--c:var(--idle)}
)";

constexpr double kPlotLeft = 80;
constexpr double kPlotWidth = 910;
/// The last colour is for all the remaining tags.
constexpr std::size_t kTagColours = 8;

std::string tag_html(const std::string& tag) {
  if (tag.empty()) return "(no tag)";
  return html_text(printable(tag.substr(0, 200))) + (tag.size() > 200 ? "…" : "");
}

double share(std::size_t part, std::size_t whole) {
  return static_cast<double>(part) / static_cast<double>(std::max<std::size_t>(whole, 1));
}

std::string figures_html(const ReplayResult& result) {
  const std::size_t requested = result.stats.requested_bytes.all.peak;
  const std::size_t reserved = result.stats.reserved_bytes.all.peak;
  std::string html = "<dl>";
  const auto add = [&](std::string_view name, const std::string& value) {
    html += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
  };
  add("Peak requested", format_bytes(requested));
  add("Peak reserved", format_bytes(reserved));
  if (requested > 0) add("Reserved ÷ requested", fmt::format("{:.3f}", share(reserved, requested)));
  add("Operations", std::to_string(result.operations));
  add("Retries", std::to_string(result.stats.num_alloc_retries));
  html += "</dl>\n";
  if (result.error) html += "<pre>" + html_text(result.error->what()) + "</pre>\n";
  return html;
}

/// 1, 2 or 5 times a power of ten, so that there are at most eight steps.
std::size_t operations_per_tick(std::size_t operations) {
  for (std::size_t power = 1;; power *= 10) {
    for (const std::size_t step : {power, 2 * power, 5 * power}) {
      if (operations <= 8 * step) return step;
    }
  }
}

std::string timeline_html(const ReplayResult& result) {
  const std::size_t highest = std::max<std::size_t>(result.stats.reserved_bytes.all.peak, 1024);
  const std::size_t tick_bytes = std::bit_floor(highest / 3);
  const std::size_t top = (highest / tick_bytes + 1) * tick_bytes;
  const auto x = [&](std::size_t operation) {
    return kPlotLeft + kPlotWidth * share(operation, result.operations);
  };
  const auto y = [&](std::size_t bytes) { return 290 - 280 * share(bytes, top); };
  const auto steps = [&](std::size_t ReplayResult::Point::*figure) {
    std::string path = fmt::format("M{:.1f} 290", x(0));
    for (const ReplayResult::Point& point : result.timeline)
      path += fmt::format("V{:.1f}H{:.1f}", y(point.*figure), x(point.end));
    return path;
  };

  std::string html =
      R"(<h2>Memory over time</h2><p><i class="c0"></i>requested &emsp;<i class="c1"></i>reserved &emsp;)"
      R"(The dashed line marks the moment of the map below.</p><svg viewBox="0 0 1000 335" role="img" aria-label="Memory over time">)";
  for (std::size_t bytes = 0; bytes <= top; bytes += tick_bytes) {
    html += fmt::format(
        R"(<line x1="80" x2="990" y1="{0:.1f}" y2="{0:.1f}"/><text x="72" y="{0:.1f}" dy="4" text-anchor="end">{1}</text>)",
        y(bytes), format_bytes(bytes));
  }
  for (std::size_t at = 0; x(at) < 975; at += operations_per_tick(result.operations)) {
    html += fmt::format(R"(<text x="{:.1f}" y="308" text-anchor="middle">{}</text>)", x(at), at);
  }
  return html +
         fmt::format(
             R"(<path d="{0}V290z" fill="#3b7dd8" fill-opacity=".75"/><path d="{1}" fill="none" stroke="#e08a1e" stroke-width="2"/>)"
             R"(<line class="peak" x1="{2:.1f}" x2="{2:.1f}" y1="10" y2="290"/><text x="535" y="328" text-anchor="middle">operations</text></svg>)",
             steps(&ReplayResult::Point::requested_bytes),
             steps(&ReplayResult::Point::reserved_bytes),
             x(std::min(result.peak_operation + 1, result.operations)));
}

/// One pool's segments, end to end and wrapped into rows.
class BlockMap {
 public:
  BlockMap(std::size_t pool_bytes, std::size_t most_rows,
           const std::map<std::string, std::size_t>& colours)
      : row_bytes_(std::bit_ceil(pool_bytes / most_rows + 1)), colours_(colours) {}

  void add(const MemorySnapshot::Block& block) {
    const bool idle = block.state == MemorySnapshot::State::inactive;
    // Blocks too thin to see are drawn as one, which also bounds the size of the page.
    if (run_.bytes >= row_bytes_ / 1000 || block.bytes >= row_bytes_ / 1000) flush();
    if (run_.blocks++ == 0 || block.bytes > run_.largest_bytes) {
      run_.largest_bytes = block.bytes;
      run_.style = idle ? "idle"
                        : fmt::format("c{}", colours_.contains(block.tag) ? colours_.at(block.tag)
                                                                          : kTagColours - 1);
      run_.label = idle ? "idle" : tag_html(block.tag);
    }
    run_.bytes += block.bytes;
  }

  std::string finish() {
    flush();
    const std::size_t rows = (offset_ + row_bytes_ - 1) / row_bytes_;
    for (std::size_t row = 0; row < rows; row += 2) {
      shapes_ += fmt::format(R"(<text x="72" y="{}" text-anchor="end">{}</text>)", row * 20 + 13,
                             format_bytes(row * row_bytes_));
    }
    return fmt::format(
        R"(<svg class="map" viewBox="0 0 1000 {}" role="img" aria-label="Block map">{}</svg>)",
        rows * 20, shapes_);
  }

 private:
  struct Run {
    std::size_t blocks = 0, bytes = 0, largest_bytes = 0;
    std::string style{}, label{};
  };

  void flush() {
    const std::string label =
        run_.blocks == 1 ? run_.label
                         : fmt::format("{} blocks, the largest {}", run_.blocks, run_.label);
    for (std::size_t left = run_.bytes; left > 0;) {
      const std::size_t bytes = std::min(left, row_bytes_ - offset_ % row_bytes_);
      const double width = kPlotWidth * share(bytes, row_bytes_);
      shapes_ += fmt::format(
          R"(<rect class="{}{}" x="{:.2f}" y="{}" width="{:.2f}" height="17"><title>{}: {}</title></rect>)",
          run_.style, width < 2 ? " thin" : "",
          kPlotLeft + kPlotWidth * share(offset_ % row_bytes_, row_bytes_),
          offset_ / row_bytes_ * 20, width, format_bytes(run_.bytes), label);
      offset_ += bytes;
      left -= bytes;
    }
    run_ = {};
  }

  std::size_t row_bytes_;
  const std::map<std::string, std::size_t>& colours_;
  std::size_t offset_ = 0;
  Run run_;
  std::string shapes_;
};

std::string pool_html(const MemorySnapshot& snapshot, bool small,
                      const std::map<std::string, std::size_t>& colours) {
  std::size_t bytes = 0;
  for (const auto& segment : snapshot.segments)
    bytes += segment.is_small == small ? segment.bytes : 0;
  if (bytes == 0) return {};
  BlockMap map(bytes, small ? 6 : 24, colours);
  for (const auto& segment : snapshot.segments) {
    if (segment.is_small != small) continue;
    for (const auto& block : segment.blocks) map.add(block);
  }
  return fmt::format("<p>{}: {} reserved</p>{}\n",
                     small ? "Small pool (blocks of up to 1 MiB)" : "Large pool",
                     format_bytes(bytes), map.finish());
}

std::string peak_html(const ReplayResult& result) {
  constexpr std::size_t kTagsListed = 30;
  const std::vector<TagUsage> tags = result.at_peak.by_tag();
  std::map<std::string, std::size_t> colours;
  std::string rows;
  for (std::size_t i = 0; i < std::min(tags.size(), kTagsListed); ++i) {
    colours[tags[i].tag] = std::min(i, kTagColours - 1);
    rows += fmt::format(R"(<tr><td><i class="c{}"></i>{}</td><td>{}</td><td>{}</td></tr>)",
                        colours[tags[i].tag], tag_html(tags[i].tag), format_bytes(tags[i].bytes),
                        tags[i].blocks);
  }
  if (tags.size() > kTagsListed)
    rows += fmt::format("<tr><td>and {} more tags</td></tr>", tags.size() - kTagsListed);
  return fmt::format(
      R"(<h2>Blocks at the {} (operation {})</h2><p>In address order; <i class="idle"></i>is reserved and idle. )"
      "Point at a block for its size and "
      "tag.</p>\n{}{}<table><tr><th>Tag</th><th>Allocated</th><th>Blocks</th></tr>{}</table>\n",
      result.error ? "failure" : "peak", result.peak_operation + 1,
      pool_html(result.at_peak, false, colours), pool_html(result.at_peak, true, colours), rows);
}

}  // namespace

std::string replay_page(const ReplayResult& result, std::string_view trace_name,
                        std::string_view device_name) {
  return fmt::format(
      R"(<!doctype html><html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width">)"
      R"(<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'">)"
      "<title>{0} · pinfeed replay</title><style>{1}</style>\n<h1>{0}</h1><p>Replayed on "
      "{2}</p>\n{3}{4}\n{5}</html>\n",
      html_text(printable(trace_name)), kReplayStyle, html_text(printable(device_name)),
      figures_html(result), timeline_html(result), peak_html(result));
}

}  // namespace pinfeed::detail
