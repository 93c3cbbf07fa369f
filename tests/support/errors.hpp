#pragma once

#include <gmock/gmock.h>

#include <mutex>
#include <string>
#include <vector>

#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::test {

/// Matches a text that holds every one of `parts`.
template <class... Parts>
auto says(const Parts&... parts) {
  return ::testing::AllOf(::testing::HasSubstr(parts)...);
}

/// The text of the `Expected` that `action` throws. Fails the test if it returns.
template <class Expected = Error, class Action>
std::string error_of(Action&& action) {
  try {
    action();
  } catch (const Expected& error) {
    return error.what();
  }
  ADD_FAILURE() << "nothing was thrown";
  return {};
}

/// Collects the library's log lines for as long as it lives.
class CapturedLog {
 public:
  CapturedLog()
      : previous_(set_log_sink([this](LogLevel level, std::string_view line) {
          const std::lock_guard lock(mutex_);
          (level == LogLevel::warning ? warnings_ : notes_).emplace_back(line);
        })) {}
  ~CapturedLog() { set_log_sink(previous_); }

  std::vector<std::string> warnings() const {
    const std::lock_guard lock(mutex_);
    return warnings_;
  }
  std::vector<std::string> notes() const {
    const std::lock_guard lock(mutex_);
    return notes_;
  }

 private:
  mutable std::mutex mutex_;
  std::vector<std::string> warnings_;
  std::vector<std::string> notes_;
  LogSink previous_;
};

}  // namespace pinfeed::test
