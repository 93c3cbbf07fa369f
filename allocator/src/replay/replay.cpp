#include <pinfeed/detail/replay.hpp>

#include <algorithm>
#include <utility>

namespace pinfeed::detail {
namespace {

std::size_t peak_operation_of(const Trace& trace) {
  std::size_t requested = 0;
  std::size_t peak = 0;
  std::size_t peak_operation = 0;
  for (std::size_t i = 0; i < trace.operations.size(); ++i) {
    const std::size_t bytes = trace.blocks[trace.operations[i].block].bytes;
    requested = trace.operations[i].allocates ? requested + bytes : requested - bytes;
    if (requested <= peak) continue;
    peak = requested;
    peak_operation = i;
  }
  return peak_operation;
}

/// The blocks that a replay holds.
class ReplayedBlocks {
 public:
  ReplayedBlocks(const Trace& trace, CachingAllocator& allocator)
      : trace_(trace), allocator_(allocator), pointers_(trace.blocks.size()) {}
  ReplayedBlocks(const ReplayedBlocks&) = delete;
  ReplayedBlocks& operator=(const ReplayedBlocks&) = delete;
  ~ReplayedBlocks() {
    for (void* const memory : pointers_) allocator_.deallocate(memory);
  }

  void run(Trace::Operation operation) {
    void*& memory = pointers_[operation.block];
    if (!operation.allocates) {
      allocator_.deallocate(std::exchange(memory, nullptr));
      return;
    }
    const Trace::Block& block = trace_.blocks[operation.block];
    const MemoryTag tag(trace_.tags[block.tag]);
    memory = allocator_.allocate(block.bytes, nullptr);
  }

 private:
  const Trace& trace_;
  CachingAllocator& allocator_;
  std::vector<void*> pointers_;
};

}  // namespace

ReplayResult replay(const Trace& trace, CachingAllocator& allocator) {
  ReplayResult result{.peak_operation = peak_operation_of(trace)};
  const std::size_t stretch = trace.operations.size() / 1000 + 1;
  ReplayedBlocks blocks(trace, allocator);
  try {
    for (const Trace::Operation operation : trace.operations) {
      blocks.run(operation);
      if (result.operations == result.peak_operation) result.at_peak = allocator.snapshot();
      if (result.operations % stretch == 0) result.timeline.emplace_back();
      const MemoryStats now = allocator.stats();
      ReplayResult::Point& point = result.timeline.back();
      point = {++result.operations,
               std::max(point.requested_bytes, now.requested_bytes.all.current),
               std::max(point.reserved_bytes, now.reserved_bytes.all.current)};
    }
  } catch (const OutOfMemoryError& error) {
    result.error = error;
    result.at_peak = allocator.snapshot();
    result.peak_operation = result.operations;
  }
  result.stats = allocator.stats();
  return result;
}

}  // namespace pinfeed::detail
