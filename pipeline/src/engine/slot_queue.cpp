#include "engine/slot_queue.hpp"

#include <algorithm>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {

std::vector<std::size_t> Request::reject(const SlotMemory& /*memory*/,
                                         std::span<const Rejection> /*rejections*/) {
  throw Error(
      "a device stage rejected rows of a data set that cannot load them again.\n  Reject only "
      "rows for which Sample::should_offload() was true.");
}

SlotLease::~SlotLease() {
  if (const auto queue = queue_.lock()) queue->release(*this);
}

SlotQueue::SlotQueue(std::shared_ptr<Ring> ring, bool has_workers)
    : ring_(std::move(ring)), has_workers_(has_workers), requests_(ring_->slot_count()) {
  released_.reserve(ring_->slot_count());
  for (std::size_t slot = 0; slot < ring_->usable_slots(); ++slot) released_.push_back(slot);
}

void SlotQueue::use_slots(std::size_t count) {
  const std::size_t first = ring_->usable_slots();
  const std::size_t end = std::min(count, ring_->slot_count());
  if (end <= first) return;
  ring_->add_slots(end - first);
  const std::lock_guard lock(mutex_);
  for (std::size_t slot = first; slot < end; ++slot) released_.push_back(slot);
  grant_slots();
}

std::shared_ptr<SlotLease> SlotQueue::submit(std::shared_ptr<Request> request) {
  auto lease = make_process_owned<SlotLease>(weak_from_this(), std::move(request));
  const std::lock_guard lock(mutex_);
  waiting_.push_back(lease.get());
  grant_slots();
  return lease;
}

bool SlotQueue::poll(SlotLease& lease) {
  {
    const std::lock_guard lock(mutex_);
    grant_slots();
    if (lease.error_) std::rethrow_exception(lease.error_);
  }
  const auto slot = slot_of(lease);
  if (!slot) return false;
  // In this order: a slot that fails sets its error before it falls idle.
  const bool idle = ring_->is_idle(*slot);
  if (const auto error = ring_->error(*slot)) std::rethrow_exception(error);
  if (!idle) return false;

  lease.memory_ = ring_->memory(*slot);
  const std::vector<std::size_t> runs = lease.request_->review(lease.memory_);
  if (!runs.empty()) ring_->reopen(*slot, runs);
  return runs.empty();
}

void SlotQueue::redo(const SlotLease& lease, std::span<const std::size_t> runs) {
  if (const auto slot = slot_of(lease)) ring_->reopen(*slot, runs);
}

std::optional<std::size_t> SlotQueue::slot_of(const SlotLease& lease) const {
  const std::lock_guard lock(mutex_);
  return lease.slot_;
}

std::string SlotQueue::describe(std::size_t slot, std::int64_t item) const {
  std::shared_ptr<Request> request;
  {
    const std::lock_guard lock(mutex_);
    request = requests_[slot];
  }
  return request->describe(item);
}

void SlotQueue::release(SlotLease& lease) noexcept {
  lease.memory_ = {};
  const std::lock_guard lock(mutex_);
  if (!lease.slot_) {
    std::erase(waiting_, &lease);
    return;
  }
  if (!ring_->is_idle(*lease.slot_)) ring_->abandon(*lease.slot_);
  released_.push_back(*lease.slot_);
  grant_slots();
}

void SlotQueue::grant_slots() noexcept {
  while (!waiting_.empty()) {
    const auto idle = std::find_if(released_.begin(), released_.end(),
                                   [&](std::size_t slot) { return ring_->is_idle(slot); });
    if (idle == released_.end()) return;
    const std::size_t slot = *idle;
    SlotLease& lease = *waiting_.front();
    waiting_.pop_front();
    try {
      ring_->recycle(slot);
      const RunOffer shape = lease.request_->write(*ring_, slot);
      requests_[slot] = lease.request_;
      released_.erase(idle);
      lease.slot_ = slot;
      ring_->open(slot, shape.runs, shape.only_worker);
    } catch (...) {
      lease.error_ = std::current_exception();
    }
    if (lease.error_ || !has_workers_) ring_->announce_change();
  }
}

}  // namespace pinfeed::detail
