#include <fmt/core.h>

#include <utility>

#include <pinfeed/detail/owner_process.hpp>
#include <pinfeed/detail/text.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "engine/feed.hpp"
#include "engine/fork_copy.hpp"
#include "engine/parallel_copy.hpp"

namespace pinfeed::detail {
namespace {

struct PinnedField final : BlockStorage {
  PinnedField(std::unique_ptr<FieldBlock> memory, std::span<std::byte> bytes)
      : for_children(bytes) {
    block = std::move(memory);
  }
  bool is_pinned() const noexcept override { return true; }

  ForkCopy for_children;
};

Tensor pinned_like(const Tensor& field, FieldAllocator& allocator) {
  std::unique_ptr<FieldBlock> block = allocator.pinned(field.dtype(), field.shape());
  if (!block) {
    throw OutOfMemoryError(
        fmt::format(
            "cannot pin {} of host memory.\n  Keep fewer pinned batches, or free host memory.",
            format_bytes(field.size_bytes())),
        {.requested_bytes = field.size_bytes()});
  }
  const std::span bytes(static_cast<std::byte*>(block->data()), field.size_bytes());
  return {field.name(), field.dtype(), field.shape(), bytes.data(),
          make_process_owned<PinnedField>(std::move(block), bytes)};
}

/// A batch on its way into pinned memory.
class PinnedCopy {
 public:
  PinnedCopy(const Batch& source, FieldAllocator& allocator, ParallelCopy& copier)
      : source_(source), result_(source), copier_(copier) {
    std::vector<ParallelCopy::Piece> copies;
    for (Tensor& field : BatchAccess::fields(result_)) {
      const std::span from(static_cast<const std::byte*>(field.raw_data()), field.size_bytes());
      field = pinned_like(field, allocator);
      copies.push_back({static_cast<std::byte*>(field.raw_data()), from});
    }
    copier_.start(copies);
  }
  PinnedCopy(const PinnedCopy&) = delete;
  PinnedCopy& operator=(const PinnedCopy&) = delete;
  ~PinnedCopy() { copier_.finish(); }

  Batch finish() {
    copier_.finish();
    return std::move(result_);
  }

 private:
  Batch source_;
  Batch result_;
  ParallelCopy& copier_;
};

/// When it delivers a batch it begins to copy the next, so that the copy runs during the step.
class PinningFeed final : public Feed {
 public:
  PinningFeed(std::unique_ptr<Feed> source, std::shared_ptr<FieldAllocator> allocator)
      : source_(std::move(source)), allocator_(std::move(allocator)) {}

  void submit(std::shared_ptr<Request> request) override {
    source_->submit(std::move(request));
    ++in_source_;
  }

  std::optional<Batch> try_take(Stream consumer) override {
    begin_next(consumer);
    if (error_) std::rethrow_exception(std::exchange(error_, nullptr));
    if (!next_) return std::nullopt;
    Batch batch = next_->finish();
    next_.reset();
    begin_next(consumer);
    return batch;
  }

  void cancel() override {
    source_->cancel();
    in_source_ = 0;
    next_.reset();
    error_ = nullptr;
  }

  std::size_t capacity() const noexcept override { return source_->capacity(); }

  std::optional<std::size_t> oldest_slot() const override {
    return next_ || error_ ? std::nullopt : source_->oldest_slot();
  }

 private:
  /// The next batch's error waits for its turn.
  void begin_next(Stream consumer) {
    if (next_ || error_ || in_source_ == 0) return;
    try {
      const std::optional<Batch> batch = source_->try_take(consumer);
      if (!batch) return;
      next_.emplace(*batch, *allocator_, copier_);
    } catch (...) {
      error_ = std::current_exception();
    }
    --in_source_;
  }

  std::unique_ptr<Feed> source_;
  std::shared_ptr<FieldAllocator> allocator_;
  std::size_t in_source_ = 0;
  ParallelCopy copier_;
  std::optional<PinnedCopy> next_;
  std::exception_ptr error_;
};

}  // namespace

std::unique_ptr<Feed> make_pinning_feed(std::unique_ptr<Feed> source,
                                        std::shared_ptr<FieldAllocator> allocator) {
  return std::make_unique<PinningFeed>(std::move(source), std::move(allocator));
}

}  // namespace pinfeed::detail
