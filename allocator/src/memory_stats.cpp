#include <pinfeed/memory_stats.hpp>

#include <fmt/core.h>

#include <array>

#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed {
namespace {

struct StatRow {
  std::string_view key;
  std::string_view label;
  PoolStats MemoryStats::*figure;
};

constexpr std::array<StatRow, 9> kStatRows{{
    {"allocated_bytes", "Allocated memory", &MemoryStats::allocated_bytes},
    {"active_bytes", "Active memory", &MemoryStats::active_bytes},
    {"requested_bytes", "Requested memory", &MemoryStats::requested_bytes},
    {"reserved_bytes", "Reserved memory", &MemoryStats::reserved_bytes},
    {"inactive_split_bytes", "Non-releasable memory", &MemoryStats::inactive_split_bytes},
    {"allocation", "Allocations", &MemoryStats::allocation},
    {"active", "Active blocks", &MemoryStats::active},
    {"segment", "Reserved segments", &MemoryStats::segment},
    {"inactive_split", "Non-releasable blocks", &MemoryStats::inactive_split},
}};

constexpr std::string_view kSummaryLine = "{:<24}{:>13}{:>13}{:>17}{:>13}\n";

std::string summary_line(std::string_view label, const MemoryStat& stat, bool in_bytes) {
  const auto cell = [&](std::size_t value) {
    return in_bytes ? detail::format_bytes(value) : std::to_string(value);
  };
  return fmt::format(kSummaryLine, label, cell(stat.current), cell(stat.peak), cell(stat.allocated),
                     cell(stat.freed));
}

}  // namespace

std::map<std::string, std::int64_t> MemoryStats::to_map() const {
  std::map<std::string, std::int64_t> result;
  const auto put = [&](const std::string& key, std::size_t value) {
    result[key] = static_cast<std::int64_t>(value);
  };
  const auto put_stat = [&](const std::string& key, const MemoryStat& stat) {
    put(key + ".current", stat.current);
    put(key + ".peak", stat.peak);
    put(key + ".allocated", stat.allocated);
    put(key + ".freed", stat.freed);
  };
  for (const StatRow& row : kStatRows) {
    const std::string key(row.key);
    put_stat(key + ".all", (this->*row.figure).all);
    put_stat(key + ".small_pool", (this->*row.figure).small_pool);
    put_stat(key + ".large_pool", (this->*row.figure).large_pool);
  }
  put_stat("oversize_allocations", oversize_allocations);
  put_stat("oversize_segments", oversize_segments);
  put("num_alloc_retries", num_alloc_retries);
  put("num_ooms", num_ooms);
  put("num_sync_all_streams", num_sync_all_streams);
  put("num_device_alloc", num_device_alloc);
  put("num_device_free", num_device_free);
  put("num_invalid_frees", num_invalid_frees);
  result["max_split_size"] = max_split_size == 0 ? -1 : static_cast<std::int64_t>(max_split_size);
  return result;
}

std::int64_t MemoryStats::operator[](std::string_view key) const {
  const auto all = to_map();
  if (const auto found = all.find(std::string(key)); found != all.end()) return found->second;
  throw Error(fmt::format(
      "there is no memory statistic \"{}\".\n  Keys look like \"allocated_bytes.all.peak\" or "
      "\"num_ooms\", and to_map() lists them all.",
      detail::printable(key)));
}

std::string memory_summary(const MemoryStats& stats, std::string_view title) {
  const std::string rule = std::string(80, '-') + '\n';
  std::string text =
      fmt::format("{}: {} OOMs, {} retries, {} invalid frees\n", detail::printable(title),
                  stats.num_ooms, stats.num_alloc_retries, stats.num_invalid_frees);
  text += rule + fmt::format(kSummaryLine, "", "current", "peak", "total allocated", "total freed");
  for (const StatRow& row : kStatRows) {
    const PoolStats& figure = stats.*row.figure;
    const bool in_bytes = row.key.ends_with("_bytes");
    text += rule + summary_line(row.label, figure.all, in_bytes);
    text += summary_line("  large pool", figure.large_pool, in_bytes);
    text += summary_line("  small pool", figure.small_pool, in_bytes);
  }
  return text + rule + summary_line("Oversize allocations", stats.oversize_allocations, false) +
         summary_line("Oversize segments", stats.oversize_segments, false);
}

}  // namespace pinfeed
