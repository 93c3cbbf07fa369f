#include "engine/depth_policy.hpp"

#include <algorithm>
#include <numeric>
#include <utility>

#include <pinfeed/detail/host_limits.hpp>
#include <pinfeed/out_of_memory_error.hpp>

#include "batch/fields.hpp"
#include "engine/stage_scratch.hpp"

namespace pinfeed::detail {
namespace {

/// Of the time. If the consumer's stream idles for more, the depth rises.
constexpr double kIdleShareToDeepen = 0.1;

std::size_t total_bytes(const LaunchBlocks& blocks) {
  std::size_t total = 0;
  for (const auto* sizes : {&blocks.kept, &blocks.inputs, &blocks.scratch})
    total += std::reduce(sizes->begin(), sizes->end());
  return total;
}

}  // namespace

void DepthPolicy::learn_sizes(const BatchSizes& sizes, Stream stream) {
  // A worker that decodes a clip holds its slot for as long as the GPU takes for several batches.
  if (sizes.is_begun) slots_for_three_ = 6;
  deepest_ = deepest_for(sizes);
  warm_cache(sizes.blocks, stream);
}

void DepthPolicy::deepen_if_idle(StarvationMeter& meter, SlotQueue& slots) {
  if (wanted_ >= deepest_ || ++batches_at_depth_ % (2 * wanted_) != 0) return;
  const std::int64_t now = now_ns();
  const double seconds = to_seconds(now - std::exchange(looked_ns_, now));
  const double idle_seconds = meter.seconds();
  const bool idles =
      idle_seconds - std::exchange(idle_seconds_, idle_seconds) > kIdleShareToDeepen * seconds;
  // The first batches at any depth wait for their memory.
  if (!idles || batches_at_depth_ == 2 * wanted_) return;
  const std::size_t depth = std::min<std::size_t>(2 * wanted_, deepest_);
  batches_at_depth_ = 0;
  try {
    slots.use_slots((depth * slots_for_three_ + 2) / 3);
    wanted_ = depth;
  } catch (const SharedMemoryError&) {
    deepest_ = 0;
  }
}

std::size_t DepthPolicy::deepest_for(const BatchSizes& sizes) const {
  if (!sizes.has_stages || options_.deepest == 0) return 0;
  const std::size_t bytes = sizes.slot_bytes * slots_for_three_ / 3 + total_bytes(sizes.blocks);
  const std::size_t spare_bytes = std::min(
      {ledger_.gpu()->driver().memory_info().free_bytes / 8, usable_memory().free_bytes / 2,
       options_.memory_limit_bytes == 0 ? SIZE_MAX : options_.memory_limit_bytes / 4});
  return std::min({options_.depth_budget_bytes / bytes, options_.depth + spare_bytes / bytes,
                   options_.deepest});
}

void DepthPolicy::warm_cache(const LaunchBlocks& sizes, Stream stream) const {
  // One more in the backlog, and two in the consumer's hands.
  const std::size_t batches = options_.depth + 2;
  if (options_.memory_limit_bytes != 0 ||
      batches * total_bytes(sizes) > ledger_.gpu()->driver().memory_info().free_bytes / 4)
    return;
  std::vector<DeviceBlock> blocks;
  const auto hold = [&](DeviceUse use, std::size_t size_bytes) {
    blocks.push_back(ledger_.find_block(use, DType::uint8, prepend(size_bytes, {}), stream));
  };
  std::size_t scratch_left_bytes = StageScratch::kMostBytes;
  try {
    for (std::size_t batch = 0; batch < batches; ++batch) {
      for (const std::size_t size : sizes.kept) hold(DeviceUse::field, size);
      if (batch >= options_.depth) continue;
      for (const std::size_t size : sizes.inputs) hold(DeviceUse::scratch, size + size / 4);
      for (const std::size_t size : sizes.scratch) {
        if (size > scratch_left_bytes) continue;
        const std::size_t ample = std::min(size + size / 4, scratch_left_bytes);
        hold(DeviceUse::scratch, ample);
        scratch_left_bytes -= ample;
      }
    }
  } catch (const OutOfMemoryError&) {  // NOLINT(bugprone-empty-catch): no batch needs it yet
  }
}

}  // namespace pinfeed::detail
