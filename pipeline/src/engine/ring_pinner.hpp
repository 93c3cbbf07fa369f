#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string>

#include <pinfeed/detail/gpu.hpp>
#include <pinfeed/error.hpp>
#include <pinfeed/log.hpp>

namespace pinfeed::detail {

/// Registers the ring's mappings with CUDA, until that fails once.
class RingPinner {
 public:
  explicit RingPinner(std::shared_ptr<Gpu> gpu) : gpu_(std::move(gpu)) {}

  std::shared_ptr<void> pin(std::span<std::byte> memory) {
    if (failed_) return nullptr;
    try {
      return gpu_->pinned_pool().pin(memory);
    } catch (const Error& error) {
      failed_ = true;
      log(LogLevel::warning,
          std::string("the ring cannot be pinned, so copies to the GPU are staged and slower. That "
                      "is usual on WSL2; elsewhere run pinfeed doctor.\n  ") +
              error.what());
      return nullptr;
    }
  }

  /// The GPU that all of the ring is pinned for, or null.
  std::shared_ptr<Gpu> pinned_for() const { return failed_ ? nullptr : gpu_; }

 private:
  std::shared_ptr<Gpu> gpu_;
  std::atomic<bool> failed_{false};
};

}  // namespace pinfeed::detail
