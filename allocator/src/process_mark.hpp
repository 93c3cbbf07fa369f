#pragma once

#include <atomic>

namespace pinfeed::detail {

/// Tells whether its owner was inherited through a fork. The child then has the owner's locks in
/// whatever state other threads had them, and no CUDA context, so it must leave both alone.
class ProcessMark {
 public:
  bool is_inherited() const noexcept { return forks_.load(std::memory_order_relaxed) != born_; }
  /// Throws CudaError if it is.
  void require_own() const {
    if (is_inherited()) [[unlikely]] {
      refuse();
    }
  }

 private:
  [[noreturn]] static void refuse();

  /// How many forks lead to this process.
  static std::atomic<unsigned> forks_;
  static const int kForkHandler;
  unsigned born_ = forks_.load(std::memory_order_relaxed);
};

}  // namespace pinfeed::detail
