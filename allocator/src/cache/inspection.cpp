#include <fmt/core.h>

#include <algorithm>

#include <pinfeed/detail/text.hpp>

#include "cache/device_cache.hpp"

namespace pinfeed::detail {
namespace {

MemorySnapshot::Block snapshot_block(const Block& block, Address start, Address end) {
  const Address first = std::max(start, block.address);
  MemorySnapshot::Block view{.address = first, .bytes = std::min(end, block.end()) - first};
  if (block.state == BlockState::free) return view;
  view.requested_bytes = block.usage.requested_bytes;
  view.state = block.state == BlockState::live ? MemorySnapshot::State::allocated
                                               : MemorySnapshot::State::pending_free;
  view.tag = tag_name(block.tag);
  return view;
}

void add_to_snapshot(const Segment& segment, std::vector<MemorySnapshot::Segment>& views) {
  const Block* block = segment.first;
  const auto add = [&](Address start, std::size_t bytes) {
    MemorySnapshot::Segment view{.address = start,
                                 .bytes = bytes,
                                 .stream = segment.heap->owner().stream,
                                 .is_small = segment.heap->pool() == Pool::small,
                                 .is_expandable = segment.page_bytes != 0,
                                 .graph_pool = segment.heap->owner().graph_pool};
    while (block->end() <= start) block = block->above;
    for (const Block* next = block; next != nullptr && next->address < start + bytes;
         next = next->above) {
      view.blocks.push_back(snapshot_block(*next, start, start + bytes));
    }
    views.push_back(std::move(view));
  };
  if (segment.page_bytes == 0) add(segment.start, segment.bytes);
  segment.for_each_run(0, segment.pages.size(), true, [&](std::size_t first, std::size_t count) {
    add(segment.page_address(first), count * segment.page_bytes);
  });
}

std::size_t idle_bytes_of(const Segment& segment) {
  const auto mapped =
      segment.pages.size() - static_cast<std::size_t>(std::ranges::count(segment.pages, 0));
  std::size_t bytes = segment.page_bytes == 0 ? segment.bytes : mapped * segment.page_bytes;
  for (const Block* block = segment.first; block != nullptr; block = block->above) {
    if (block->state != BlockState::free) bytes -= block->bytes;
  }
  return bytes;
}

struct Streak {
  std::size_t steps = 0;
  std::size_t bytes = 0;
  std::size_t youngest_age = 0;
  std::size_t oldest_age = 0;
};

struct TagTally {
  TagUsage usage;
  /// What is left of each recent step. The last one that has ended has age 1.
  std::map<std::size_t, std::size_t> bytes_by_age;

  /// The latest steps that left something, with few others between them: two loaders mark two steps
  /// for each of the user's, and accumulated gradients leave a loss after every few.
  Streak streak() const {
    constexpr std::size_t kLongestStride = 4;
    Streak streak;
    for (const auto& [age, bytes] : bytes_by_age) {
      if (age > streak.oldest_age + kLongestStride) break;
      if (streak.steps++ == 0) streak.youngest_age = age;
      streak.oldest_age = age;
      streak.bytes += bytes;
    }
    return streak;
  }
};

}  // namespace

MemorySnapshot DeviceCache::snapshot() {
  pending_.poll();
  MemorySnapshot snapshot{.history = history_.events()};
  for_each_heap(*this, [&](const Heap& heap) {
    for (const auto& [start, segment] : heap.segments())
      add_to_snapshot(*segment, snapshot.segments);
  });
  std::ranges::sort(snapshot.segments, {}, &MemorySnapshot::Segment::address);
  return snapshot;
}

std::string DeviceCache::describe_stray(Address address) const {
  std::string text =
      "it does not come from this GPU's allocator, or was freed and released already";
  for_each_heap(*this, [&](const Heap& heap) {
    const auto after = heap.segments().upper_bound(address);
    if (after == heap.segments().begin()) return;
    const Block* block = std::prev(after)->second->first;
    while (block != nullptr && block->end() <= address) block = block->above;
    if (block == nullptr) return;
    text = block->state != BlockState::live
               ? "it was freed already (a double free)"
               : fmt::format("it points {} bytes into a live block of {}", address - block->address,
                             format_bytes(block->usage.requested_bytes));
  });
  return text;
}

OutOfMemoryReport DeviceCache::report(std::size_t bytes) {
  OutOfMemoryReport report{.requested_bytes = bytes,
                           .total_bytes = supply_.total_bytes(),
                           .free_bytes = driver_.memory_info().free_bytes,
                           .limit_bytes = supply_.limit_bytes(),
                           .allocated_bytes = counters_.allocated_bytes.current(),
                           .reserved_bytes = counters_.reserved_bytes.current(),
                           .stats = stats(),
                           .tags = usage_by_tag()};
  for_each_heap(*this, [&](const Heap& heap) {
    if (!pool_holders_.contains(heap.owner().graph_pool)) return;
    for (const auto& [start, segment] : heap.segments())
      report.graph_pool_bytes += idle_bytes_of(*segment);
  });
  return report;
}

/// A tag grows if the latest steps have regularly left blocks of it behind, and the total has risen
/// by as much. A queue of batches passes the first test alone, and weights or activations neither.
std::vector<TagUsage> DeviceCache::usage_by_tag() const {
  constexpr std::size_t kFewestSteps = 4;
  std::map<TagId, TagTally> tallies;
  live_.for_each([&](const Block& block) {
    TagTally& tally = tallies[block.tag];
    tally.usage.bytes += block.bytes;
    ++tally.usage.blocks;
    const auto next = std::ranges::upper_bound(steps_, block.usage.serial, {}, &StepMark::serial);
    if (next == steps_.begin() || next == steps_.end()) return;
    tally.bytes_by_age[static_cast<std::size_t>(steps_.end() - next)] += block.bytes;
  });
  std::multimap<std::size_t, TagTally*, std::greater<>> by_streak;
  for (auto& [tag, tally] : tallies) {
    tally.usage.tag = tag_name(tag);
    by_streak.emplace(tally.streak().oldest_age, &tally);
  }

  // The longest streak claims the rise first, so that a leak does not make a queue look like one.
  std::size_t claimed_per_mark = 0;
  std::vector<TagUsage> tags;
  for (const auto& [oldest_age, tally] : by_streak) {
    if (const Streak streak = tally->streak(); streak.steps >= kFewestSteps) {
      // From the end of one such step to the end of another, so that both are in the same phase.
      const std::size_t before = steps_[steps_.size() - oldest_age].allocated_bytes;
      const std::size_t after = steps_[steps_.size() - streak.youngest_age].allocated_bytes;
      const std::size_t marks = oldest_age - streak.youngest_age;
      const std::size_t left_bytes = streak.bytes - tally->bytes_by_age.at(oldest_age);
      if (after >= before + claimed_per_mark * marks + left_bytes / 2) {
        tally->usage.growth_bytes_per_step = streak.bytes / streak.steps;
        claimed_per_mark += left_bytes / marks;
      }
    }
    tags.push_back(std::move(tally->usage));
  }
  std::ranges::sort(tags, std::greater{}, &TagUsage::bytes);
  return tags;
}

}  // namespace pinfeed::detail
