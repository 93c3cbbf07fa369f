#pragma once

#include <deque>
#include <exception>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <vector>

#include "engine/request.hpp"

namespace pinfeed::detail {

class SlotQueue;

/// A request's place in the queue, and then its hold on a slot. Destroying it withdraws the request
/// or hands the slot on. Its memory stays valid if it outlives the queue.
class SlotLease {
 public:
  SlotLease(std::weak_ptr<SlotQueue> queue, std::shared_ptr<Request> request)
      : queue_(std::move(queue)), request_(std::move(request)) {}
  SlotLease(const SlotLease&) = delete;
  SlotLease& operator=(const SlotLease&) = delete;
  ~SlotLease();

  Request& request() const noexcept { return *request_; }
  /// Once SlotQueue::poll has returned true.
  const SlotMemory& memory() const noexcept { return memory_; }

 private:
  friend class SlotQueue;

  std::weak_ptr<SlotQueue> queue_;
  std::shared_ptr<Request> request_;
  std::optional<std::size_t> slot_;
  std::exception_ptr error_;
  SlotMemory memory_;
};

/// Gives the ring's slots to requests in the order of their submission. Thread-safe.
class SlotQueue : public std::enable_shared_from_this<SlotQueue> {
 public:
  /// `has_workers` is false for a consumer that fills the slots itself.
  SlotQueue(std::shared_ptr<Ring> ring, bool has_workers);

  /// Takes spare slots into use, up to `count` in all. For one thread. Throws SharedMemoryError.
  void use_slots(std::size_t count);
  bool has_workers() const noexcept { return has_workers_; }

  std::shared_ptr<SlotLease> submit(std::shared_ptr<Request> request);
  /// Whether the request's slot holds its finished batch. Throws the batch's error.
  bool poll(SlotLease& lease);
  void redo(const SlotLease& lease, std::span<const std::size_t> runs);

  std::optional<std::size_t> slot_of(const SlotLease& lease) const;
  std::string describe(std::size_t slot, std::int64_t item) const;
  Ring& ring() const noexcept { return *ring_; }

 private:
  friend class SlotLease;
  void release(SlotLease& lease) noexcept;
  void grant_slots() noexcept;

  std::shared_ptr<Ring> ring_;
  bool has_workers_;
  mutable std::mutex mutex_;
  std::deque<SlotLease*> waiting_;
  /// Slots that no request holds. Workers may still be in one that was abandoned.
  std::vector<std::size_t> released_;
  /// By slot: the request that it last served.
  std::vector<std::shared_ptr<Request>> requests_;
};

}  // namespace pinfeed::detail
