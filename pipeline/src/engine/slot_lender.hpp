#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <vector>

#include <pinfeed/detail/gpu.hpp>

#include "engine/slot_queue.hpp"

namespace pinfeed::detail {

/// Lends ring slots to the consumer as batch memory, but never so many that the workers stall.
/// A pinned slot comes back only when the consumer's own copies from it have finished.
class SlotLender : public std::enable_shared_from_this<SlotLender> {
 public:
  /// `pinned_for` is null if the ring is not pinned.
  SlotLender(std::size_t slot_count, std::shared_ptr<Gpu> pinned_for);

  /// Null if too many are out.
  std::shared_ptr<Storage> lend(std::shared_ptr<Task> task);
  /// Takes back the slots whose copies have finished.
  void collect();

 private:
  class Loan;
  /// A slot that was released while the GPU may still be reading it.
  struct Returning {
    Returning() = default;
    Returning(const Returning&) = delete;
    Returning& operator=(const Returning&) = delete;
    ~Returning();

    std::shared_ptr<Task> task;
    std::shared_ptr<Gpu> gpu;
    std::vector<Event> uses;
  };

  void take_back(std::unique_ptr<Returning> slot);

  std::size_t limit_;
  std::shared_ptr<Gpu> gpu_;
  std::mutex mutex_;
  std::size_t lent_ = 0;
  std::vector<std::unique_ptr<Returning>> returning_;
};

}  // namespace pinfeed::detail
