#include "words.hpp"

#include <fmt/core.h>

#include <pinfeed/detail/text.hpp>

namespace pinfeed::detail {

std::string rate_text(double per_second) {
  if (per_second < 100) return fmt::format("{:.3g}", per_second);
  std::string digits = fmt::format("{:.0f}", per_second);
  for (std::size_t end = digits.size(); end > 3; end -= 3) digits.insert(end - 3, 1, ',');
  return digits;
}

std::string percent_text(double share) { return fmt::format("{:.0f}%", 100 * share); }

std::string counted(int count, const char* noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

std::string joined(const std::vector<std::string>& parts, const char* separator) {
  std::string text;
  for (const std::string& part : parts) text += (text.empty() ? "" : separator) + part;
  return text;
}

std::string setting_text(OrAutomatic<int> workers) {
  return workers.is_automatic() ? "auto" : std::to_string(workers.value_or(0));
}

std::string setting_text(OrAutomatic<bool> pin_memory) {
  if (pin_memory.is_automatic()) return "auto";
  return pin_memory == true ? "yes" : "no";
}

std::string setting_text(Decode decode) {
  if (decode == Decode::automatic) return "auto";
  return decode == Decode::cpu ? "cpu" : "gpu";
}

std::string network_text(const LoaderStats& stats) {
  if (stats.network_requests == 0) return "no requests";
  return fmt::format("{} in {} requests of {:.0f} ms, at {:.1f} MB/s",
                     format_bytes(stats.fetched_bytes), stats.network_requests,
                     1e3 * stats.network_seconds / static_cast<double>(stats.network_requests),
                     1e-6 * static_cast<double>(stats.fetched_bytes) / stats.elapsed_seconds);
}

}  // namespace pinfeed::detail
