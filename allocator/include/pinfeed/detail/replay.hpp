#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <pinfeed/detail/caching_allocator.hpp>
#include <pinfeed/detail/trace.hpp>

namespace pinfeed::detail {

struct ReplayResult {
  /// The highest values over a stretch of operations that ends before `end`.
  struct Point {
    std::size_t end = 0;
    std::size_t requested_bytes = 0;
    std::size_t reserved_bytes = 0;
  };

  /// How many were carried out: fewer than the trace has, after an error.
  std::size_t operations = 0;
  std::optional<OutOfMemoryError> error{};
  /// After the last operation.
  MemoryStats stats{};
  /// At most about a thousand points.
  std::vector<Point> timeline{};
  /// When the most was requested, or at the error.
  MemorySnapshot at_peak{};
  std::size_t peak_operation = 0;
};

/// Runs `trace` on the null stream of an unused allocator, until its end or an OutOfMemoryError,
/// and then frees what is left.
ReplayResult replay(const Trace& trace, CachingAllocator& allocator);

/// One self-contained HTML page, without scripts: memory over time, and the block map at the peak.
std::string replay_page(const ReplayResult& result, std::string_view trace_name,
                        std::string_view device_name);

}  // namespace pinfeed::detail
