#pragma once

#include <string>

#include <pinfeed/out_of_memory_error.hpp>

namespace pinfeed::detail {

/// `footprint_bytes` is what the request would take from the driver.
Diagnosis diagnose(const OutOfMemoryReport& report, std::size_t footprint_bytes);

/// What an explanation needs beyond the report.
struct Circumstances {
  std::size_t footprint_bytes = 0;
  bool expandable = true;
  bool rounds_to_divisions = false;
};

/// The figures, the diagnosis and the remedy.
std::string explain(const OutOfMemoryReport& report, const Circumstances& circumstances);

}  // namespace pinfeed::detail
