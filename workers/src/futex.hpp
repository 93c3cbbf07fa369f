#pragma once

#include <linux/futex.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <atomic>
#include <chrono>
#include <climits>
#include <cstdint>
#include <optional>

namespace pinfeed::detail {

/// A counter in shared memory to sleep on. Unlike std::atomic::wait it works between processes,
/// and a sleeper that is killed only makes notify() slower.
class SharedSignal {
 public:
  /// Read this before testing the condition, and pass it to wait().
  std::uint32_t value() const noexcept { return count_.load(); }

  /// Returns once notify() has been called since `seen`, or sooner.
  void wait(std::uint32_t seen, std::optional<std::chrono::nanoseconds> limit = {}) noexcept {
    const auto nanoseconds = limit.value_or(std::chrono::nanoseconds()).count();
    const timespec time{nanoseconds / 1'000'000'000, nanoseconds % 1'000'000'000};
    ++sleepers_;
    syscall(SYS_futex, &count_, FUTEX_WAIT, seen, limit ? &time : nullptr, nullptr, 0);
    --sleepers_;
  }

  void notify(int most = INT_MAX) noexcept {
    ++count_;
    if (sleepers_ != 0) syscall(SYS_futex, &count_, FUTEX_WAKE, most, nullptr, nullptr, 0);
  }

 private:
  std::atomic<std::uint32_t> count_{0};
  std::atomic<std::uint32_t> sleepers_{0};
};

}  // namespace pinfeed::detail
