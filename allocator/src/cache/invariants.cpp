#include <algorithm>

#include <pinfeed/error.hpp>

#include "cache/device_cache.hpp"

namespace pinfeed::detail {
namespace {

void insist(bool holds, const char* what) {
  if (!holds) throw Error(std::string("the allocator is corrupt: it is not true that ") + what);
}

/// What the statistics should say, counted afresh.
struct Census {
  Counters counters;
  std::size_t free_blocks = 0;

  void count(const Block& block, Pool pool, const BlockTable& live) {
    insist(block.bytes > 0 && block.bytes % kBlockStep == 0, "sizes are whole steps");
    insist((live.find(block.address) == &block) == (block.state == BlockState::live),
           "the table holds the live blocks");
    if (block.state == BlockState::free) {
      insist(block.above == nullptr || block.above->state != BlockState::free,
             "free neighbours are merged");
      ++free_blocks;
      const std::size_t stranded = Heap::stranded_bytes(block);
      counters.inactive_split.add(pool, stranded > 0 ? 1 : 0);
      counters.inactive_split_bytes.add(pool, stranded);
      return;
    }
    insist(!MemorySupply::lacks_pages(block, block.bytes), "active blocks are mapped");
    counters.on_allocate(pool, block.bytes, block.usage.requested_bytes);
    if (block.state == BlockState::pending)
      counters.on_free(pool, block.bytes, block.usage.requested_bytes);
  }

  void count(const Segment& segment, const Heap& heap, const BlockTable& live) {
    insist(segment.heap == &heap, "a segment knows its heap");
    Address next = segment.start;
    const Block* below = nullptr;
    for (const Block* block = segment.first; block != nullptr;
         below = block, block = block->above) {
      insist(block->address == next && block->below == below && block->segment == &segment,
             "blocks follow each other");
      count(*block, heap.pool(), live);
      next = block->end();
    }
    insist(next == segment.start + segment.bytes, "blocks cover their segment");

    const auto& pages = segment.pages;
    const auto holes = static_cast<std::size_t>(std::ranges::count(pages, 0));
    counters.on_reserve(heap.pool(), segment.page_bytes == 0
                                         ? segment.bytes
                                         : (pages.size() - holes) * segment.page_bytes);
    const auto first_hole = static_cast<std::size_t>(std::ranges::find(pages, 0) - pages.begin());
    insist(segment.page_bytes == 0 || segment.backed_end == segment.page_address(first_hole),
           "backed_end is the first hole");
  }
};

}  // namespace

void DeviceCache::check_invariants() const {
  Census census;
  for_each_heap(*this, [&](const Heap& heap) {
    census.free_blocks = 0;
    for (const auto& [start, segment] : heap.segments()) census.count(*segment, heap, live_);
    insist(census.free_blocks == heap.free_list().checked_count(),
           "the free list holds the free blocks");
  });
  insist(census.counters.allocation.current() == live_.size(), "the table holds nothing else");
  insist(census.counters.reserved_bytes.current() == supply_.placed_bytes(),
         "the supply knows what is placed");
  census.counters.reserved_bytes.add(Pool::large, supply_.spare_bytes());

  for (const auto gauge :
       {&Counters::allocation, &Counters::allocated_bytes, &Counters::requested_bytes,
        &Counters::active, &Counters::active_bytes, &Counters::inactive_split,
        &Counters::inactive_split_bytes, &Counters::segment, &Counters::reserved_bytes}) {
    const PoolStats counted = (census.counters.*gauge).read();
    const PoolStats kept = (counters_.*gauge).read();
    insist(counted.small_pool.current == kept.small_pool.current &&
               counted.large_pool.current == kept.large_pool.current,
           "the statistics match the blocks");
  }
}

}  // namespace pinfeed::detail
