#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/tune.hpp>

#include "verdict.hpp"
#include "words.hpp"

namespace pinfeed {
namespace detail {
namespace {

std::string options_to_paste(const TuneRow& row, Audience audience) {
  if (audience == Audience::native_data_loader || audience == Audience::python_dataset) {
    return "  num_workers=" +
           (row.num_workers.is_automatic() ? "\"auto\"" : setting_text(row.num_workers));
  }
  if (row.num_workers.is_automatic()) {
    return "  Leave num_workers, pin_memory and decode at their defaults, which are automatic.";
  }
  const int workers = row.num_workers.value_or(0);
  const bool pins = row.pin_memory == true;
  std::string cpp = fmt::format(".num_workers = {}, .pin_memory = {}", workers, pins);
  std::string python =
      fmt::format("num_workers={}, pin_memory={}", workers, pins ? "True" : "False");
  std::string flags = fmt::format("--num-workers {} --{}pin-memory", workers, pins ? "" : "no-");
  if (row.decode != Decode::automatic) {
    const std::string decode = setting_text(row.decode);
    cpp += ", .decode = pf::Decode::" + decode;
    python += ", decode=\"" + decode + '"';
    flags += " --decode " + decode;
  }
  if (audience == Audience::python_loader) return "  " + python;
  return fmt::format("  C++      {}\n  Python   {}\n  command  {}", cpp, python, flags);
}

std::string note_on_row(const TuneResult& result, std::size_t i) {
  if (!result.rows[i].error.empty()) return "out of memory";
  if (i == result.recommended) return "recommended";
  return i == result.fastest ? "fastest" : "";
}

}  // namespace

std::vector<std::vector<std::string>> tune_table(const TuneResult& result) {
  const BenchResult& best = result.rows.at(result.fastest).median();
  std::vector<std::vector<std::string>> table{
      {"workers", "pinned", "decode", "samples/s", "range", "waiting"}};
  if (best.fed_ratio()) table.front().emplace_back("fed ratio");
  if (best.gpu) table.front().emplace_back("GPU");
  table.front().emplace_back();

  for (std::size_t i = 0; i < result.rows.size(); ++i) {
    const TuneRow& row = result.rows[i];
    std::vector cells{setting_text(row.num_workers), setting_text(row.pin_memory),
                      setting_text(row.decode)};
    if (!row.trials.empty()) {
      const BenchResult& median = row.median();
      cells.push_back(rate_text(median.samples_per_second()));
      cells.push_back(row.trials.size() == 1
                          ? ""
                          : rate_text(row.trials.front().samples_per_second()) + " to " +
                                rate_text(row.trials.back().samples_per_second()));
      cells.push_back(percent_text(median.wait_fraction()));
      if (best.fed_ratio()) cells.push_back(fmt::format("{:.3f}", median.fed_ratio().value_or(0)));
      if (best.gpu) cells.push_back(median.gpu ? percent_text(median.gpu->mean_utilisation) : "");
    }
    cells.resize(table.front().size());
    cells.back() = note_on_row(result, i);
    table.push_back(std::move(cells));
  }
  return table;
}

std::string tune_advice(const TuneResult& result, Audience audience) {
  const TuneRow& row = result.rows.at(result.recommended);
  const double speed = row.median().samples_per_second();
  const double best = result.rows.at(result.fastest).median().samples_per_second();
  const std::string reason =
      result.recommended == result.fastest
          ? "the fastest"
          : percent_text(speed / best) + " of the fastest and within its noise";
  return fmt::format("Recommended, at {} samples/s, {}:\n{}\n{}", rate_text(speed), reason,
                     options_to_paste(row, audience),
                     verdict_on(row.median(), Remedies::untuned, audience));
}

}  // namespace detail

std::string to_text(const TuneResult& result) {
  return detail::text_for(result, detail::Audience::general);
}

std::string detail::text_for(const TuneResult& result, Audience audience) {
  const auto table = detail::tune_table(result);
  std::vector<std::size_t> widths(table.front().size() - 1);
  for (const auto& cells : table) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      widths[i] = std::max(widths[i], cells[i].size());
  }
  std::string text;
  for (const auto& cells : table) {
    for (std::size_t i = 0; i < widths.size(); ++i)
      text += fmt::format("{:>{}}  ", cells[i], widths[i]);
    text += cells.back();
    text.erase(text.find_last_not_of(' ') + 1);
    text += '\n';
  }
  return text + '\n' + detail::tune_advice(result, audience);
}

}  // namespace pinfeed
