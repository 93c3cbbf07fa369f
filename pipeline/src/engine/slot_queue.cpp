#include "engine/slot_queue.hpp"

#include <algorithm>
#include <numeric>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {

std::vector<std::size_t> Request::reject(const SlotMemory& /*memory*/,
                                         std::span<const std::size_t> /*rows*/) {
  throw Error(
      "a device stage rejected rows of a data set that cannot load them again.\n  Reject only "
      "rows for which Sample::should_offload() was true.");
}

Task::~Task() {
  if (const auto queue = queue_.lock()) queue->release(*this);
}

SlotQueue::SlotQueue(std::shared_ptr<Ring> ring)
    : ring_(std::move(ring)), released_(ring_->slot_count()), requests_(ring_->slot_count()) {
  std::iota(released_.begin(), released_.end(), 0);
}

std::shared_ptr<Task> SlotQueue::submit(std::shared_ptr<Request> request) {
  auto task = make_process_owned<Task>(weak_from_this(), std::move(request));
  const std::lock_guard lock(mutex_);
  waiting_.push_back(task.get());
  start_waiting_tasks();
  return task;
}

bool SlotQueue::poll(Task& task) {
  {
    const std::lock_guard lock(mutex_);
    start_waiting_tasks();
    if (task.error_) std::rethrow_exception(task.error_);
  }
  const auto slot = slot_of(task);
  if (!slot) return false;
  // In this order: a slot that fails sets its error before it falls idle.
  const bool idle = ring_->is_idle(*slot);
  if (const auto error = ring_->error(*slot)) std::rethrow_exception(error);
  if (!idle) return false;

  task.memory_ = ring_->memory(*slot);
  const std::vector<std::size_t> runs = task.request_->review(task.memory_);
  if (!runs.empty()) ring_->reopen(*slot, runs);
  return runs.empty();
}

void SlotQueue::redo(const Task& task, std::span<const std::size_t> runs) {
  if (const auto slot = slot_of(task)) ring_->reopen(*slot, runs);
}

std::optional<std::size_t> SlotQueue::slot_of(const Task& task) const {
  const std::lock_guard lock(mutex_);
  return task.slot_;
}

std::string SlotQueue::describe(std::size_t slot, std::int64_t item) const {
  std::shared_ptr<Request> request;
  {
    const std::lock_guard lock(mutex_);
    request = requests_[slot];
  }
  return request->describe(item);
}

void SlotQueue::release(Task& task) noexcept {
  task.memory_ = {};
  const std::lock_guard lock(mutex_);
  if (!task.slot_) {
    std::erase(waiting_, &task);
    return;
  }
  if (!ring_->is_idle(*task.slot_)) ring_->abandon(*task.slot_);
  released_.push_back(*task.slot_);
  start_waiting_tasks();
}

void SlotQueue::start_waiting_tasks() noexcept {
  while (!waiting_.empty()) {
    const auto idle = std::find_if(released_.begin(), released_.end(),
                                   [&](std::size_t slot) { return ring_->is_idle(slot); });
    if (idle == released_.end()) return;
    const std::size_t slot = *idle;
    Task& task = *waiting_.front();
    waiting_.pop_front();
    try {
      ring_->recycle(slot);
      const TaskShape shape = task.request_->write(*ring_, slot);
      requests_[slot] = task.request_;
      released_.erase(idle);
      task.slot_ = slot;
      ring_->open(slot, shape.runs, shape.only_worker);
    } catch (...) {
      task.error_ = std::current_exception();
    }
    // For a consumer that is its own worker, and for one that waits for that error.
    ring_->announce_change();
  }
}

}  // namespace pinfeed::detail
