#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

#include "check.hpp"

namespace pf = pinfeed;

int main() {
  CHECK(throws<std::runtime_error>([] { throw pf::Error("text"); }));
  CHECK(throws<pf::Error>([] { throw pf::WorkerError("text"); }));
  CHECK(throws<pf::Error>([] { throw pf::SampleError("text"); }));
  CHECK(throws<pf::Error>([] { throw pf::CudaError("text"); }));
  const pf::SharedMemoryError full("text", 2, 1);
  CHECK(full.needed_bytes() == 2 && full.free_bytes() == 1);

  int calls = 0;
  const pf::LogSink sink = [&](pf::LogLevel level, std::string_view) {
    calls += level == pf::LogLevel::info || level == pf::LogLevel::warning ? 1 : 0;
  };
  CHECK(!pf::set_log_sink(sink));
  pf::set_log_sink({})(pf::LogLevel::info, "line");
  CHECK(calls == 1);
}
