#pragma once

#include <atomic>
#include <cstddef>

namespace pinfeed::vision::detail {

/// The memory of one picture's file or pixels, which is part of the process's total while it lives.
class HeldBytes {
 public:
  HeldBytes() = default;
  HeldBytes(HeldBytes&& other) noexcept : own_(other.own_.exchange(0)) {}
  HeldBytes& operator=(HeldBytes&&) = delete;
  ~HeldBytes() {
    if (own_ > 0) total_ -= own_;
  }

  void add(std::size_t size_bytes) noexcept {
    own_ += size_bytes;
    total_ += size_bytes;
  }

  std::size_t own() const noexcept { return own_; }
  static std::size_t total() noexcept { return total_; }

 private:
  std::atomic<std::size_t> own_ = 0;
  static inline std::atomic<std::size_t> total_ = 0;
};

}  // namespace pinfeed::vision::detail
