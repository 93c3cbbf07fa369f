#include "cache/heap.hpp"

namespace pinfeed::detail {

Block* Heap::add(std::unique_ptr<Segment> segment) {
  Block* const block = store_.take();
  *block = {};
  block->address = segment->start;
  block->bytes = segment->bytes;
  block->segment = segment.get();
  segment->heap = this;
  segment->first = block;
  segments_.emplace(block->address, std::move(segment));
  free_.insert(block);
  return block;
}

std::unique_ptr<Segment> Heap::remove(Segment& segment) noexcept {
  free_.remove(segment.first);
  store_.put(segment.first);
  return std::move(segments_.extract(segment.start).mapped());
}

void Heap::adopt(Segment& segment) noexcept {
  Heap& former = *segment.heap;
  for (Block* block = segment.first; block != nullptr; block = block->above) {
    if (block->state != BlockState::free) continue;
    former.free_.remove(block);
    free_.insert(block);
  }
  segments_.insert(former.segments_.extract(segment.start));
  segment.heap = this;
}

}  // namespace pinfeed::detail
