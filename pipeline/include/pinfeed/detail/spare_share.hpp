#pragma once

#include <atomic>
#include <cstdint>

#include <pinfeed/detail/shared_mapping.hpp>
#include <pinfeed/rng.hpp>

namespace pinfeed::detail {

/// How much its workers have time for, of the work that they could also leave to the GPU. The
/// loader sets it, and the workers see that.
class SpareShare {
 public:
  /// From 0 to 1.
  void set(double share) noexcept { shared().store(share, std::memory_order_relaxed); }

  /// True for about that share of all keys.
  bool includes(std::uint64_t key) const noexcept {
    return Rng(key).uniform() < shared().load(std::memory_order_relaxed);
  }

 private:
  std::atomic_ref<double> shared() const noexcept {
    return std::atomic_ref(*reinterpret_cast<double*>(memory_.bytes().data()));
  }

  storage::SharedMapping memory_{sizeof(double)};
};

}  // namespace pinfeed::detail
