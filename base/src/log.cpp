#include <pinfeed/log.hpp>

#include <unistd.h>

#include <atomic>
#include <mutex>
#include <string>
#include <utility>

#include <pinfeed/detail/text.hpp>

namespace pinfeed {
namespace {

struct SinkHolder {
  std::mutex mutex;
  LogSink sink;
};

/// Never destroyed, so that a loader in a static variable can log until the end.
SinkHolder& sink_holder() {
  static auto* const holder = new SinkHolder;
  return *holder;
}

std::atomic<bool> sink_bypassed{false};

LogSink current_sink() {
  if (sink_bypassed) return {};
  const std::lock_guard lock(sink_holder().mutex);
  return sink_holder().sink;
}

}  // namespace

LogSink set_log_sink(LogSink sink) {
  const std::lock_guard lock(sink_holder().mutex);
  return std::exchange(sink_holder().sink, std::move(sink));
}

void detail::log(LogLevel level, std::string_view line) noexcept {
  try {
    const std::string text = printable_lines(line);
    if (const LogSink sink = current_sink()) {
      sink(level, text);
      return;
    }
    // One write, past stdio: lines stay whole, and no lock is taken.
    const std::string whole =
        (level == LogLevel::warning ? "pinfeed: warning: " : "pinfeed: ") + text + "\n";
    [[maybe_unused]] const auto written = write(STDERR_FILENO, whole.data(), whole.size());
  } catch (...) {  // NOLINT(bugprone-empty-catch): a failing sink must not stop the loader
  }
}

void detail::bypass_log_sink() noexcept { sink_bypassed = true; }

}  // namespace pinfeed
