#pragma once

#include <string>
#include <vector>

#include <pinfeed/detail/timed_loader.hpp>

// How reports write their figures and settings.

namespace pinfeed::detail {

/// "110,432", and "3.5" below 100.
std::string rate_text(double per_second);
/// "97%".
std::string percent_text(double share);
/// "1 worker", "8 workers".
std::string counted(int count, const char* noun);
std::string joined(const std::vector<std::string>& parts, const char* separator);

/// As on the command line: "auto", "8", "yes", "gpu".
std::string setting_text(OrAutomatic<int> workers);
std::string setting_text(OrAutomatic<bool> pin_memory);
std::string setting_text(Decode decode);

/// The headings, and then the cells of each of the result's rows.
std::vector<std::vector<std::string>> tune_table(const TuneResult& result);
/// Which row to take and why, and its options as the audience would write them.
std::string tune_advice(const TuneResult& result, Audience audience);

/// "1.20 GiB in 640 requests of 58 ms, at 410 MB/s".
std::string network_text(const LoaderStats& stats);

}  // namespace pinfeed::detail
