#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace pinfeed::detail {

/// A lock whose release is a plain store, where a mutex's is a second atomic operation that would
/// be a fifth of a warm allocation. A holder that calls the driver is waited for asleep.
class SpinLock {
 public:
  void lock() noexcept {
    while (held_.exchange(true, std::memory_order_acquire)) [[unlikely]] {
        wait();
      }
  }
  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  [[gnu::noinline]] void wait() const noexcept {
    for (unsigned round = 0; held_.load(std::memory_order_relaxed); ++round) {
      if (round >= 2000) std::this_thread::sleep_for(std::chrono::microseconds(50));
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace pinfeed::detail
