#include "engine/slot_lender.hpp"

#include <algorithm>
#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

namespace pinfeed::detail {

class SlotLender::Loan final : public Storage {
 public:
  Loan(std::weak_ptr<SlotLender> lender, std::shared_ptr<Task> task, std::shared_ptr<Gpu> gpu)
      : lender_(std::move(lender)), slot_(std::make_unique<Returning>()) {
    slot_->task = std::move(task);
    slot_->gpu = std::move(gpu);
  }

  ~Loan() override {
    try {
      for (const Stream stream : streams_) {
        // Work that is being captured does not run now, and an event would join the graph.
        if (slot_->gpu->driver().capture_id(stream)) continue;
        slot_->gpu->driver().record(slot_->uses.emplace_back(slot_->gpu, false).get(), stream);
      }
    } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU reads nothing more
    }
    if (const auto lender = lender_.lock()) lender->take_back(std::move(slot_));
  }

  bool is_pinned() const noexcept override { return slot_->gpu != nullptr; }

  void record_stream(Stream stream) override {
    if (!is_pinned()) return;
    const std::lock_guard lock(mutex_);
    if (std::find(streams_.begin(), streams_.end(), stream) == streams_.end()) {
      streams_.push_back(stream);
    }
  }

 private:
  std::weak_ptr<SlotLender> lender_;
  std::unique_ptr<Returning> slot_;
  std::mutex mutex_;
  std::vector<Stream> streams_;
};

SlotLender::Returning::~Returning() {
  try {
    for (const Event& use : uses) gpu->driver().synchronize(use.get());
  } catch (const CudaError&) {  // NOLINT(bugprone-empty-catch): a broken GPU reads nothing more
  }
}

// Two, because a loop in Python still holds one batch while it fetches the next.
SlotLender::SlotLender(std::size_t slot_count, std::shared_ptr<Gpu> pinned_for)
    : limit_(std::min(slot_count - 1, std::max<std::size_t>(2, slot_count / 2))),
      gpu_(std::move(pinned_for)) {}

std::shared_ptr<Storage> SlotLender::lend(std::shared_ptr<Task> task) {
  const std::lock_guard lock(mutex_);
  if (lent_ + returning_.size() >= limit_) return nullptr;
  auto loan = make_process_owned<Loan>(weak_from_this(), std::move(task), gpu_);
  ++lent_;
  return loan;
}

void SlotLender::collect() {
  const std::lock_guard lock(mutex_);
  std::erase_if(returning_, [&](const std::unique_ptr<Returning>& slot) {
    return std::all_of(slot->uses.begin(), slot->uses.end(),
                       [&](const Event& use) { return gpu_->driver().is_done(use.get()); });
  });
}

void SlotLender::take_back(std::unique_ptr<Returning> slot) {
  const std::lock_guard lock(mutex_);
  --lent_;
  if (!slot->uses.empty()) returning_.push_back(std::move(slot));
}

}  // namespace pinfeed::detail
