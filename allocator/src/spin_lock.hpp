#pragma once

#include <atomic>
#include <chrono>
#include <thread>

namespace pinfeed::detail {

/// A lock whose release is a plain store, where a mutex's is a second atomic operation that would
/// be a fifth of a warm allocation. A holder that maps memory is waited for asleep.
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
    // Enough for a holder that records or queries a few events. The shortest sleep takes longer.
    constexpr std::chrono::microseconds kPatience{50};
    const auto sleep_from = std::chrono::steady_clock::now() + kPatience;
    while (held_.load(std::memory_order_relaxed)) {
      if (std::chrono::steady_clock::now() > sleep_from) std::this_thread::sleep_for(kPatience);
    }
  }

  std::atomic<bool> held_ = false;
};

}  // namespace pinfeed::detail
