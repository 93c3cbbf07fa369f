#include <algorithm>
#include <deque>
#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/error.hpp>

#include "batch/fields.hpp"
#include "engine/batch_builder.hpp"
#include "engine/copy_guard.hpp"
#include "engine/feed.hpp"
#include "engine/fork_copy.hpp"
#include "engine/slot_lender.hpp"

namespace pinfeed::detail {
namespace {

/// A field up to this size is copied out, so that keeping the labels does not keep a slot.
constexpr std::size_t kLargestCopiedBytes = std::size_t{64} << 10;

/// A field in the ring or in pinned memory.
struct SharedField final : Storage {
  SharedField(std::shared_ptr<Storage> memory, std::span<std::byte> bytes)
      : owner(std::move(memory)), for_children(bytes) {}

  std::shared_ptr<Storage> owner;
  ForkCopy for_children;
};

class HostBatchBuilder final : public BatchBuilder {
 public:
  HostBatchBuilder(const std::shared_ptr<SlotLease>& lease, SlotContents contents,
                   std::span<const DeviceStage> stages, HostMemory& host_memory,
                   const SlotLender& lender, CopyGuard* guard)
      : BatchBuilder(std::move(contents), stages, host_memory),
        lease_(lease),
        lender_(lender),
        guard_(guard) {}

  Batch build() {
    place_fields();
    for (const DeviceStage& stage : stages_to_run()) {
      begin_stage();
      stage.run_on_cpu(*this);
      end_stage();
    }
    if (std::any_of(rejections_.begin(), rejections_.end(), [](auto flag) { return flag != 0; })) {
      throw Error(
          "a device stage rejected a row on the CPU, where nothing is offloaded.\n  Throw an "
          "exception from the stage instead.");
    }
    return take_batch();
  }

 private:
  Memory place(const DenseField& part) override {
    if (part.storage) return from_pool(part.storage, part.bytes);
    if (part.bytes.size() > kLargestCopiedBytes) {
      if (!loan_) loan_ = lender_.lend(lease_);
      if (loan_) return shared(loan_, part.bytes);
    }
    Memory copy = allocate_field(part.dtype, part.shape);
    std::copy(part.bytes.begin(), part.bytes.end(), copy.data);
    return copy;
  }

  Memory allocate_field(DType dtype, const Shape& shape) override {
    const std::size_t size_bytes = array_bytes(dtype, shape);
    auto [data, storage] = host_memory_.allocate(size_bytes);
    return from_pool(std::move(storage), {data, size_bytes});
  }

  Memory from_pool(std::shared_ptr<Storage> storage, std::span<std::byte> bytes) const {
    return guard_ != nullptr ? shared(std::move(storage), bytes)
                             : Memory{bytes.data(), std::move(storage)};
  }

  Memory shared(std::shared_ptr<Storage> storage, std::span<std::byte> bytes) const {
    storage = make_process_owned<SharedField>(std::move(storage), bytes);
    return {bytes.data(), guard_ != nullptr ? guard_->guard(std::move(storage)) : storage};
  }

  std::byte* device_address(const ArenaBlock& block) const override { return block.bytes.data(); }
  Device device() const override { return Device::cpu(); }
  Stream stream() const override { return nullptr; }
  void* scratch(std::size_t bytes) override {
    return scratch_.emplace_back(host_memory_.allocate(bytes)).data;
  }

  void* upload(std::span<const std::byte> bytes) override {
    auto* copy = static_cast<std::byte*>(scratch(bytes.size()));
    std::copy(bytes.begin(), bytes.end(), copy);
    return copy;
  }

  std::uint32_t* rejections() override {
    rejections_.resize(size());
    return rejections_.data();
  }

  const std::shared_ptr<SlotLease>& lease_;
  const SlotLender& lender_;
  /// Null without pinning.
  CopyGuard* guard_;
  std::shared_ptr<Storage> loan_;
  std::vector<Memory> scratch_;
  std::vector<std::uint32_t> rejections_;
};

/// Delivers batches in host memory, where possible without a copy. It needs no thread.
class HostFeed final : public Feed {
 public:
  explicit HostFeed(FeedParts parts)
      : parts_(std::move(parts)),
        host_memory_(parts_.pinned_for),
        lender_(parts_.slots->ring().slot_count()),
        guard_(parts_.pinned_for ? std::make_shared<CopyGuard>() : nullptr) {}
  ~HostFeed() override { cancel(); }

  void submit(std::shared_ptr<Request> request) override {
    leases_.push_back(parts_.slots->submit(std::move(request)));
  }

  std::optional<Batch> try_take(Stream consumer) override {
    if (guard_) guard_->collect();
    std::shared_ptr<SlotLease> lease = std::move(leases_.front());
    leases_.pop_front();
    if (!parts_.slots->poll(*lease)) {
      leases_.push_front(std::move(lease));
      return std::nullopt;
    }
    SlotContents contents = lease->request().collect(lease->memory());
    parts_.recorder->add_runs(contents.times);
    const auto stages = contents.stages_or(parts_.stages);
    Batch batch =
        HostBatchBuilder(lease, std::move(contents), stages, host_memory_, lender_, guard_.get())
            .build();
    batch.record_stream(consumer);
    return batch;
  }

  void cancel() override {
    // Newest first, so that a slot that comes free is not given to a request about to go.
    while (!leases_.empty()) leases_.pop_back();
  }

  std::size_t capacity() const noexcept override { return parts_.slots->ring().slot_count(); }

  std::optional<std::size_t> oldest_slot() const override {
    return parts_.slots->slot_of(*leases_.front());
  }

 private:
  FeedParts parts_;
  HostMemory host_memory_;
  SlotLender lender_;
  std::shared_ptr<CopyGuard> guard_;
  std::deque<std::shared_ptr<SlotLease>> leases_;
};

}  // namespace

std::unique_ptr<Feed> make_host_feed(FeedParts parts) {
  return std::make_unique<HostFeed>(std::move(parts));
}

}  // namespace pinfeed::detail
