// library: allocator

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <pinfeed/allocator_settings.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

// Any text is either refused with a printable message, or gives settings within their ranges.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  pinfeed::set_log_sink([](pinfeed::LogLevel, std::string_view) {});
  pinfeed::AllocatorSettings settings;
  try {
    settings.apply(std::string_view(reinterpret_cast<const char*>(data), size));
  } catch (const pinfeed::Error& error) {
    if (pinfeed::detail::printable_lines(error.what()) != error.what()) std::abort();
  }
  const double fraction = settings.per_process_memory_fraction;
  const double threshold = settings.garbage_collection_threshold;
  const bool in_range = fraction > 0 && fraction <= 1 && threshold >= 0 && threshold < 1;
  if (!in_range) std::abort();
  return 0;
}
