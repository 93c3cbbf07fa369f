// library: allocator

#include <cstdint>
#include <cstdlib>
#include <string_view>

#include <pinfeed/detail/trace.hpp>
#include <pinfeed/error.hpp>

// Any bytes are either refused, or give a trace that survives being written and read again.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  namespace detail = pinfeed::detail;
  std::string written;
  try {
    written =
        write_trace(detail::parse_trace({reinterpret_cast<const char*>(data), size}, "input"));
  } catch (const pinfeed::Error&) {
    return 0;
  }
  if (write_trace(detail::parse_trace(written, "written")) != written) std::abort();
  return 0;
}
