#include "ranking.hpp"

#include <algorithm>
#include <tuple>

namespace pinfeed::detail {
namespace {

/// A smaller difference is not worth a setting, and a larger one is not put down to noise.
constexpr double kLeastMargin = 0.03;
constexpr double kMostMargin = 0.10;
constexpr double kFinalistShare = 0.8;
constexpr std::size_t kFastFinalists = 3;
constexpr std::size_t kCheapFinalists = 2;

double median_speed(const TuneRow& row) { return row.median().samples_per_second(); }

/// Half the range of the trials, as a share of their median.
double noise_of(const TuneRow& row) {
  return (row.trials.back().samples_per_second() - row.trials.front().samples_per_second()) / 2 /
         median_speed(row);
}

/// Automatic settings come first, as they also fit the next machine. The last two terms keep noise
/// from deciding between rows with as many workers.
auto cost_of(const TuneRow& row) {
  return std::tuple(row.num_workers.value_or(-1), row.pin_memory == false, row.decode);
}

std::vector<std::size_t> fastest_first(const std::vector<TuneRow>& rows) {
  std::size_t most_trials = 1;
  for (const TuneRow& row : rows) most_trials = std::max(most_trials, row.trials.size());
  std::vector<std::size_t> order;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    if (rows[i].trials.size() == most_trials) order.push_back(i);
  }
  std::ranges::stable_sort(order, std::greater(),
                           [&](std::size_t i) { return median_speed(rows[i]); });
  return order;
}

}  // namespace

std::vector<int> worker_counts_to_try(int cores) {
  std::vector<int> counts{0};
  for (int count = 1; count < cores; count *= 2) counts.push_back(count);
  counts.push_back(cores);
  return counts;
}

std::vector<std::size_t> finalists(const std::vector<TuneRow>& rows) {
  std::vector<std::size_t> chosen = fastest_first(rows);
  if (chosen.empty()) return chosen;
  const double best = median_speed(rows[chosen.front()]);
  const auto is_below = [&](std::size_t i, double share) {
    return median_speed(rows[i]) < share * best;
  };
  std::erase_if(chosen, [&](std::size_t i) { return i == 0 || is_below(i, kFinalistShare); });
  if (chosen.size() > kFastFinalists) {
    std::ranges::sort(chosen.begin() + kFastFinalists, chosen.end(), {}, [&](std::size_t i) {
      return std::pair(is_below(i, 1 - kMostMargin), cost_of(rows[i]));
    });
    chosen.resize(std::min(chosen.size(), kFastFinalists + kCheapFinalists));
  }
  if (!rows.front().trials.empty()) chosen.push_back(0);
  std::ranges::sort(chosen);
  return chosen;
}

void rank_rows(TuneResult& result) {
  const std::vector<std::size_t> order = fastest_first(result.rows);
  result.fastest = result.recommended = order.at(0);
  const TuneRow& fastest = result.rows[result.fastest];
  for (const std::size_t i : order) {
    const TuneRow& row = result.rows[i];
    const double margin = std::clamp(noise_of(fastest) + noise_of(row), kLeastMargin, kMostMargin);
    if (median_speed(row) >= (1 - margin) * median_speed(fastest) &&
        cost_of(row) < cost_of(result.rows[result.recommended])) {
      result.recommended = i;
    }
  }
}

}  // namespace pinfeed::detail
