#pragma once

#include <cstddef>
#include <vector>

#include <pinfeed/tune.hpp>

namespace pinfeed::detail {

/// 0, the powers of two below `cores`, and `cores`.
std::vector<int> worker_counts_to_try(int cores);

/// The rows that deserve more trials after their first: the automatic one, the fastest, and those
/// with the fewest workers that come near them.
std::vector<std::size_t> finalists(const std::vector<TuneRow>& rows);

/// Sets `fastest` and `recommended`, among the rows with the most trials. One must have a trial.
void rank_rows(TuneResult& result);

}  // namespace pinfeed::detail
