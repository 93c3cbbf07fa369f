#include <pinfeed/detail/replay.hpp>

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include <pinfeed/detail/text.hpp>

#include "words.hpp"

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

std::size_t parse_capacity(std::string_view text) {
  const std::string word = lower_case(trimmed(text));
  const std::size_t digits = std::min(word.find_first_not_of("0123456789."), word.size());
  const std::optional<double> number =
      parse_number<double>(std::string_view(word).substr(0, digits));
  std::string_view unit = trimmed(std::string_view(word).substr(digits));
  const std::size_t prefix =
      unit.empty() ? std::string_view::npos : std::string_view("kmgt").find(unit[0]);
  if (prefix != std::string_view::npos) unit.remove_prefix(1);

  // Cards are sold in GB and hold GiB, so both mean the power of two.
  const bool known = unit.empty() || unit == "b" ||
                     (prefix != std::string_view::npos && (unit == "ib" || unit == "i"));
  const double bytes = std::ldexp(number.value_or(0), 10 * static_cast<int>(prefix + 1));
  if (!known || bytes < 0x1p21 || bytes > 0x1p42) {
    throw Error(fmt::format(
        "\"{}\" is no capacity. Give one from 2MiB to 4TiB with its unit, such as 24GiB.",
        printable(text)));
  }
  return static_cast<std::size_t>(bytes);
}

}  // namespace pinfeed::detail
