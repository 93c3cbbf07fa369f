#include "engine/stage_scratch.hpp"

#include <pinfeed/detail/owner_process.hpp>

#include "batch/fields.hpp"

namespace pinfeed::detail {

std::byte* StageScratch::allocate(std::size_t size_bytes, Stream stream,
                                  const std::shared_ptr<PooledEvent>& done) {
  std::unique_lock lock(mutex_);
  while (held_bytes_ + size_bytes > kMostBytes && !blocks_.empty() &&
         blocks_.front().done != done) {
    ledger_->gpu()->driver().wait(stream, blocks_.front().done->get());
    held_bytes_ -= blocks_.front().storage->size_bytes();
    blocks_.pop_front();
  }
  lock.unlock();
  const auto storage = make_process_owned<DeviceStorage>(ledger_, DeviceUse::scratch, DType::uint8,
                                                         prepend(size_bytes, {}), stream, done);
  lock.lock();
  blocks_.push_back({storage, done});
  held_bytes_ += size_bytes;
  return storage->data();
}

void StageScratch::release(const std::shared_ptr<PooledEvent>& done) {
  const std::lock_guard lock(mutex_);
  for (const Block& block : blocks_) {
    if (block.done == done) held_bytes_ -= block.storage->size_bytes();
  }
  std::erase_if(blocks_, [&](const Block& block) { return block.done == done; });
}

}  // namespace pinfeed::detail
